namespace AgentControlSpecification;

/// <summary>Helpers for <see cref="InterventionPoint"/>.</summary>
public static class InterventionPointExtensions
{
    /// <summary>Returns the name used in manifests and JSON.</summary>
    public static string ToWireName(this InterventionPoint interventionPoint) => WireNames.Points.Name((int)interventionPoint);

    /// <summary>Returns the point with this name, or throws.</summary>
    public static InterventionPoint FromWireName(string value) => (InterventionPoint)WireNames.Points.Index(value);

    /// <summary>Returns whether this is one of the two tool points.</summary>
    public static bool IsToolInterventionPoint(this InterventionPoint interventionPoint) =>
        interventionPoint is InterventionPoint.PreToolCall or InterventionPoint.PostToolCall;
}

/// <summary>Helpers for <see cref="EnforcementMode"/>.</summary>
public static class EnforcementModeExtensions
{
    /// <summary>Returns the name used in JSON.</summary>
    public static string ToWireName(this EnforcementMode mode) => WireNames.Modes.Name((int)mode);
}

/// <summary>Helpers for <see cref="Decision"/>.</summary>
public static class DecisionExtensions
{
    /// <summary>Returns the name used in JSON.</summary>
    public static string ToWireName(this Decision decision) => WireNames.Decisions.Name((int)decision);

    /// <summary>Returns the decision with this name, or throws.</summary>
    public static Decision FromWireName(string value) => (Decision)WireNames.Decisions.Index(value);

    /// <summary>Returns whether the action may go ahead without approval.</summary>
    public static bool Permits(this Decision decision) => decision is Decision.Allow or Decision.Warn or Decision.Transform;

    /// <summary>Returns whether the decision replaces the target.</summary>
    public static bool AppliesTransform(this Decision decision) => decision == Decision.Transform;

    /// <summary>The former name of <see cref="AppliesTransform"/>.</summary>
    [Obsolete("Use AppliesTransform.")]
    public static bool AppliesEffects(this Decision decision) => decision.AppliesTransform();
}

/// <summary>Helpers for <see cref="TelemetryEventType"/>.</summary>
public static class TelemetryEventTypeExtensions
{
    /// <summary>Returns the name used in JSON.</summary>
    public static string ToWireName(this TelemetryEventType eventType) => WireNames.EventTypes.Name((int)eventType);
}

/// <summary>An enum's JSON names, in the order of its members.</summary>
internal sealed class WireNames(string kind, string[] names)
{
    public static readonly WireNames Points = new("intervention point", Generated.Points);
    public static readonly WireNames Modes = new("enforcement mode", Generated.Modes);
    public static readonly WireNames Decisions = new("decision", Generated.Decisions);
    public static readonly WireNames Outcomes = new("approval outcome", Generated.Outcomes);
    public static readonly WireNames StreamFormats = new("stream format", Generated.StreamFormats);
    public static readonly WireNames EventTypes = new("event type", Generated.EventTypes);

    public string Name(int value) => (uint)value < names.Length ? names[value] : throw Unknown(nameof(value));

    public int Index(string? value) => Array.IndexOf(names, value) is >= 0 and var index ? index : throw Unknown(nameof(value));

    private ArgumentOutOfRangeException Unknown(string parameter) => new(parameter, $"The {kind} must be one of {string.Join(", ", names)}.");
}
