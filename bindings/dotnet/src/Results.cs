namespace AgentControlSpecification;

/// <summary>A new value for a place in the policy target.</summary>
public sealed record Transform(string Path, object? Value);

/// <summary>Points an auditor to what supports a verdict.</summary>
public sealed record Evidence(string? Artefact = null, IReadOnlyDictionary<string, string>? VerificationPointers = null);

/// <summary>A concern that does not stop the action.</summary>
public sealed record VerdictWarning(string? Reason = null, string? Message = null);

/// <summary>A policy's checked answer, or the runtime's deny.</summary>
public sealed record Verdict(
    Decision Decision,
    string? Reason = null,
    string? Message = null,
    Transform? Transform = null,
    Evidence? Evidence = null,
    IReadOnlyList<string>? ResultLabels = null)
{
    /// <summary>The warnings of a policy under a 0.4 manifest.</summary>
    public IReadOnlyList<VerdictWarning>? Warnings { get; init; }
}

/// <summary>Explains a runtime error. It names types and places, never snapshot values.</summary>
public sealed record EvaluationDiagnostic(string Message, string? Step = null, string? File = null, int? Line = null, int? Column = null)
{
    /// <summary>Returns <c>file:line:column: message</c>, as far as the place is known.</summary>
    public override string ToString() =>
        File is null ? Message : $"{string.Join(':', new object?[] { File, Line, Column }.OfType<object>())}: {Message}";
}

/// <summary>One question for a runtime.</summary>
public sealed record InterventionPointRequest(InterventionPoint InterventionPoint, JsonElement Snapshot, EnforcementMode Mode = EnforcementMode.Enforce);

/// <summary>The outcome of one evaluation. The identities are null after a runtime error.</summary>
public sealed record InterventionPointResult(
    Verdict Verdict,
    JsonElement? TransformedPolicyTarget = null,
    JsonElement? PolicyInput = null,
    string? ActionIdentity = null,
    bool TransformedPolicyTargetApplied = false,
    string? InputIdentity = null,
    string? EnforcedIdentity = null)
{
    private readonly JsonElement? givenPolicyInput = PolicyInput;

    /// <summary>What the policy saw. It is built on first use from the bytes that were judged.</summary>
    public JsonElement? PolicyInput
    {
        get => givenPolicyInput ?? Judged?.PolicyInput;
        init => (givenPolicyInput, Judged) = (value, null);
    }

    /// <summary>Why the runtime denied, after a runtime error.</summary>
    public IReadOnlyList<EvaluationDiagnostic> Diagnostics { get; init; } = [];

    internal JudgedInput? Judged { get; init; }

    internal JsonElement? Events { get; init; }

    /// <summary>Names the policy of a server that answered, which may have been reloaded since.</summary>
    internal string? PolicyDigest { get; init; }

    /// <summary>Set on a deny that the binding made, whose reason is therefore a reserved one.</summary>
    internal bool IsRefusal { get; init; }

    /// <summary>The judged input as the machine takes it.</summary>
    internal object? JudgedArgument() =>
        Judged is not null ? Judged.Argument() : PolicyInput is { } input ? new { policy_input = FrozenJson.Of(input) } : null;

    /// <summary>A deny for a failure that the binding finds. It needs no native library.</summary>
    internal static InterventionPointResult Refusal(string reason, string detail) =>
        new(new Verdict(Decision.Deny, reason, Generated.BlockedMessage)) { Diagnostics = [new(detail)], IsRefusal = true };
}

/// <summary>What an agent run returned, and its two verdicts.</summary>
public sealed record RunResult<TValue>(TValue Value, InterventionPointResult InputResult, InterventionPointResult OutputResult);

/// <summary>What a tool returned, and its two verdicts.</summary>
public sealed record ToolRunResult<TValue>(TValue Value, InterventionPointResult PreToolCallResult, InterventionPointResult PostToolCallResult);

/// <summary>What a model returned, and its two verdicts.</summary>
public sealed record ModelRunResult<TValue>(TValue Value, InterventionPointResult PreModelCallResult, InterventionPointResult PostModelCallResult);

/// <summary>What a model returned in one turn, and the turn's four verdicts.</summary>
public sealed record ModelTurnRunResult<TValue>(
    TValue Value,
    InterventionPointResult InputResult,
    InterventionPointResult PreModelCallResult,
    InterventionPointResult PostModelCallResult,
    InterventionPointResult OutputResult);

/// <summary>A judged stream.</summary>
/// <param name="Value">The response after any transform.</param>
/// <param name="PreModelCallResult">The request's verdict.</param>
/// <param name="PostModelCallResult">The response's verdict.</param>
/// <param name="Bytes">The stream to release.</param>
/// <param name="AssembledResponse">The response before any transform. Do not release it.</param>
/// <param name="OriginalBytes">The stream before any transform. Do not release it.</param>
public sealed record ModelStreamRunResult(
    JsonElement Value,
    InterventionPointResult PreModelCallResult,
    InterventionPointResult PostModelCallResult,
    byte[] Bytes,
    JsonElement AssembledResponse,
    byte[] OriginalBytes);

/// <summary>An approved action, taken from inside the input that was hashed.</summary>
/// <param name="InterventionPoint">Where the flow was suspended.</param>
/// <param name="Snapshot">The snapshot that was judged.</param>
/// <param name="Subject">The value to act on: the arguments before an action, its result after one.</param>
public sealed record ResumedAction(InterventionPoint InterventionPoint, JsonElement Snapshot, JsonElement Subject);
