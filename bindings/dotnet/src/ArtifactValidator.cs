using System.Text;

namespace AgentControlSpecification;

/// <summary>One problem in a manifest or a Rego module.</summary>
public sealed record ValidationDiagnostic(
    string Component, string Code, string Message, string Source, string? Path = null, int? Line = null, int? Column = null, string? Snippet = null);

/// <summary>What validation found.</summary>
public sealed record ArtifactValidationResult(bool Valid, IReadOnlyList<ValidationDiagnostic> Diagnostics)
{
    /// <summary>Likely mistakes that do not make it invalid.</summary>
    public IReadOnlyList<ValidationDiagnostic> Warnings { get; init; } = [];
}

/// <summary>Checks a manifest and its Rego without loading them.</summary>
public static class ArtifactValidator
{
    /// <summary>Reports every problem instead of throwing.</summary>
    /// <param name="manifest">YAML or JSON text.</param>
    /// <param name="regoModules">Rego sources by name. Without them, only the manifest is checked.</param>
    /// <param name="opaPath">Ignored: Rego is compiled in process.</param>
    public static ArtifactValidationResult Validate(string manifest, IReadOnlyDictionary<string, string>? regoModules = null, string? opaPath = null)
    {
        ArgumentNullException.ThrowIfNull(manifest);
        var rego = regoModules is null ? "null" : $"{{{string.Join(',', regoModules.Select(module => $"{Quoted(module.Key)}:{Quoted(module.Value)}"))}}}";
        return Operations.Call("validate", Encoding.ASCII.GetBytes($"{{\"manifest\":{Quoted(manifest)},\"rego\":{rego}}}")).Read<ArtifactValidationResult>();
    }

    /// <summary>The serializer would replace a lone surrogate, which the library has to see to report it.</summary>
    private static string Quoted(string? text) => text is null
        ? "null"
        : $"\"{string.Concat(text.Select(unit => unit is >= ' ' and <= '~' and not ('"' or '\\') ? unit.ToString() : $"\\u{(int)unit:x4}"))}\"";
}
