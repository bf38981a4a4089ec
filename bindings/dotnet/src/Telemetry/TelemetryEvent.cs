namespace AgentControlSpecification;

/// <summary>Names, codes, digests and times of an evaluation, and nothing from its snapshot.</summary>
public sealed record TelemetryEvent(
    TelemetryEventType EventType,
    InterventionPoint InterventionPoint,
    Decision? Decision = null,
    string? ReasonCode = null,
    string? ErrorClass = null,
    string? PolicyId = null,
    IReadOnlyList<string>? Annotators = null,
    EnforcementMode? EnforcementMode = null,
    double? DurationMs = null,
    string? EvidenceArtefact = null,
    IReadOnlyList<string>? EvidenceVerificationPointerKeys = null,
    string? ActionIdentity = null,
    IReadOnlyDictionary<string, string>? Metadata = null)
{
    /// <summary>The annotators' names, sorted.</summary>
    public IReadOnlyList<string> Annotators { get; init; } = Annotators ?? [];

    /// <summary>The names of the evidence's pointers, without their values.</summary>
    public IReadOnlyList<string> EvidenceVerificationPointerKeys { get; init; } = EvidenceVerificationPointerKeys ?? [];

    /// <summary>Holds <c>policy_digest</c>, which identifies the manifest and policies that decided.</summary>
    public IReadOnlyDictionary<string, string> Metadata { get; init; } = Metadata ?? new Dictionary<string, string>();

    /// <summary>Returns the decision event for a result.</summary>
    public static TelemetryEvent FromResult(
        InterventionPoint interventionPoint, EnforcementMode mode, InterventionPointResult result, double? durationMs,
        string? policyId = null, IReadOnlyList<string>? annotators = null) =>
        Of(interventionPoint, mode, result, durationMs, policyId, annotators, policyDigest: null);

    /// <summary>Returns every field under its JSON name.</summary>
    public IReadOnlyDictionary<string, object?> ToDictionary() => new Dictionary<string, object?>
    {
        ["event_type"] = EventType.ToWireName(),
        ["intervention_point"] = InterventionPoint.ToWireName(),
        ["decision"] = Decision?.ToWireName(),
        ["reason_code"] = ReasonCode,
        ["error_class"] = ErrorClass,
        ["policy_id"] = PolicyId,
        ["annotators"] = Annotators,
        ["enforcement_mode"] = EnforcementMode?.ToWireName(),
        ["duration_ms"] = DurationMs,
        ["evidence_artefact"] = EvidenceArtefact,
        ["evidence_verification_pointer_keys"] = EvidenceVerificationPointerKeys,
        ["action_identity"] = ActionIdentity,
        ["metadata"] = Metadata,
    };

    /// <summary>Returns the event as one line of JSON.</summary>
    public string ToJsonString() => JsonSerializer.Serialize(ToDictionary());

    /// <summary>Has the library shape a decision event.</summary>
    internal static TelemetryEvent Of(
        InterventionPoint point, EnforcementMode mode, InterventionPointResult result, double? durationMs,
        string? policyId, IReadOnlyList<string>? annotators, string? policyDigest) =>
        Read(Operations.Call("telemetry_event", new
        {
            intervention_point = point.ToWireName(),
            mode = mode.ToWireName(),
            verdict = new { decision = result.Verdict.Decision.ToWireName(), result.Verdict.Reason, result.Verdict.Evidence },
            action_identity = result.ActionIdentity ?? result.EnforcedIdentity,
            durationMs,
            policyId,
            annotators = annotators ?? AnnotationNames(result),
            policyDigest,
        }));

    /// <summary>The point and mode of <paramref name="request"/> come first, since the library cannot name those of a request that it could not read.</summary>
    internal static TelemetryEvent Read(JsonElement json, WireRequest? request = null) => new(
        (TelemetryEventType)WireNames.EventTypes.Index(json.Text("event_type")),
        request?.Point ?? InterventionPointExtensions.FromWireName(json.Text("intervention_point")!),
        json.Text("decision") is { } decision ? DecisionExtensions.FromWireName(decision) : null,
        json.Text("reason_code"),
        json.Text("error_class"),
        json.Text("policy_id"),
        json.Member("annotators")?.Read<string[]>(),
        request?.Mode ?? (EnforcementMode)WireNames.Modes.Index(json.Text("enforcement_mode")),
        json.Member("duration_ms")?.GetDouble(),
        json.Text("evidence_artefact"),
        json.Member("evidence_verification_pointer_keys")?.Read<string[]>(),
        json.Text("action_identity"),
        json.Member("metadata")?.Read<Dictionary<string, string>>());

    private static string[] AnnotationNames(InterventionPointResult result) =>
        result.PolicyInput?.Member("annotations") is { ValueKind: JsonValueKind.Object } annotations ? [.. Snapshots.Members(annotations).Keys] : [];
}

/// <summary>The rules that keep a reason's prose out of telemetry.</summary>
public static class TelemetryRedaction
{
    /// <summary>Returns a reason that looks like a code, and <c>policy_reason</c> for any other.</summary>
    public static string? SafeReasonCode(string? reason) => reason is null ? null : Operations.Call("telemetry_reason", new { reason }).Text("reason_code");

    /// <summary>Returns <c>runtime_error</c> for a reserved reason, and otherwise null.</summary>
    public static string? ErrorClassFor(string? reason) => reason is null ? null : Operations.Call("telemetry_reason", new { reason }).Text("error_class");
}
