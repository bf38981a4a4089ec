namespace AgentControlSpecification;

// Not a record, whose ToString would print a shared secret.

/// <summary>Checks the signatures that <c>opa build</c> and <c>opa sign</c> make.</summary>
public sealed class BundleVerification
{
    /// <summary>A public key or certificate as PEM text, or the secret of an HS algorithm.</summary>
    public required string Key { get; init; }

    /// <summary>RS, PS, ES or HS followed by 256, 384 or 512. The default is RS256.</summary>
    public string? Algorithm { get; init; }

    /// <summary>The scope that a signature must claim.</summary>
    public string? Scope { get; init; }
}
