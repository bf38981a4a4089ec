using System.Text.Json.Serialization;

namespace AgentControlSpecification;

/// <summary>The host's settings, which a manifest cannot change. Null selects the default.</summary>
public sealed record AgentControlOptions
{
    /// <summary>The largest snapshot, as canonical JSON.</summary>
    public long? MaxSnapshotBytes { get; init; }

    /// <summary>The largest verdict.</summary>
    public long? MaxPolicyOutputBytes { get; init; }

    /// <summary>The deepest nesting of a policy input.</summary>
    public int? MaxPolicyInputDepth { get; init; }

    /// <summary>The most annotators at one point.</summary>
    public int? MaxAnnotatorsPerPoint { get; init; }

    /// <summary>The largest annotation.</summary>
    public long? MaxAnnotatorOutputBytes { get; init; }

    /// <summary>The longest chain of <c>extends</c>.</summary>
    public int? MaxExtendsDepth { get; init; }

    /// <summary>The largest manifest after merging.</summary>
    public long? MaxMergedManifestBytes { get; init; }

    /// <summary>The largest fetched manifest.</summary>
    public long? MaxManifestUrlBytes { get; init; }

    /// <summary>How long a fetch may take.</summary>
    public int? ManifestUrlTimeoutMs { get; init; }

    /// <summary>The most redirects of a fetch.</summary>
    public int? MaxManifestUrlRedirects { get; init; }

    /// <summary>How long a policy may run.</summary>
    public int? PolicyTimeoutMs { get; init; }

    /// <summary>How long an <see cref="IAnnotatorDispatcher"/> may take.</summary>
    public int? AnnotatorTimeoutMs { get; init; }

    /// <summary>The largest stream.</summary>
    public long? MaxStreamBytes { get; init; }

    /// <summary>The most events in a stream.</summary>
    public int? MaxStreamEvents { get; init; }

    /// <summary>How long after its last use a session expires.</summary>
    public long? SessionTtlSeconds { get; init; }

    /// <summary>How long a point may wait for its session's store.</summary>
    public int? SessionTimeoutMs { get; init; }

    /// <summary>The largest history of one session.</summary>
    public long? MaxSessionHistoryBytes { get; init; }

    /// <summary>What all sessions in the memory store may take.</summary>
    public long? MaxSessionMemoryBytes { get; init; }

    /// <summary><c>memory</c>, a directory, or a <c>redis://</c> or <c>rediss://</c> URL.</summary>
    public string? SessionStore { get; init; }

    /// <summary>A file, or <c>stderr</c>, for a JSON line about each decision and outcome.</summary>
    public string? AuditLog { get; init; }

    /// <summary>Gets each of those lines, in place of <see cref="AuditLog"/>.</summary>
    [JsonIgnore]
    public Action<string>? AuditSink { get; init; }

    /// <summary>A file for the same lines with whole snapshots, which <c>acs replay</c> reads.</summary>
    public string? Record { get; init; }

    /// <summary>If true, an action whose line cannot be written is blocked.</summary>
    public bool? AuditRequired { get; init; }

    /// <summary>These go into each line.</summary>
    public IReadOnlyDictionary<string, string>? AuditAttributes { get; init; }

    /// <summary>Narrows an <see cref="IPolicyDispatcher"/> to these policy types.</summary>
    public IReadOnlyList<string>? DispatchTypes { get; init; }

    /// <summary>Whether a point's annotators run together. By default the bundled ones do, and an <see cref="IAnnotatorDispatcher"/> does not.</summary>
    public bool? ConcurrentAnnotators { get; init; }

    /// <summary>If false, a failing Rego built-in is undefined, as in OPA, instead of a deny.</summary>
    public bool? StrictBuiltinErrors { get; init; }

    /// <summary>If true, Rego gets the whole input and OPA's own built-ins. It is slower and gives the same verdicts.</summary>
    public bool? DisableFastPaths { get; init; }

    /// <summary>Rego built-ins that may reach the network or the environment.</summary>
    public IReadOnlyList<string>? AllowBuiltins { get; init; }

    /// <summary>Rego sources, by name, that join every Rego policy.</summary>
    public IReadOnlyDictionary<string, string>? Modules { get; init; }

    /// <summary>An object that joins the data of every Rego policy.</summary>
    public JsonElement? Data { get; init; }

    /// <summary>Refuses every Rego bundle that is not signed with this key.</summary>
    public BundleVerification? BundleVerification { get; init; }

    /// <summary>What a flow does about a point that the manifest does not bind.</summary>
    [JsonIgnore]
    public UnboundPoints UnboundPoints { get; init; }

    /// <summary>When <c>StreamModelAsync</c> lets text go.</summary>
    [JsonIgnore]
    public StreamRelease StreamRelease { get; init; }

    /// <summary>How many code points of each text an incremental stream keeps back.</summary>
    [JsonIgnore]
    public int? StreamHoldback { get; init; }

    /// <summary>How many must arrive between two steps that call an annotator.</summary>
    [JsonIgnore]
    public int? StreamAnnotatorStep { get; init; }

    /// <summary>Resolvers by name, for the manifest's <c>default_resolver</c>.</summary>
    [JsonIgnore]
    public IReadOnlyDictionary<string, ApprovalResolver>? ApprovalResolvers { get; init; }

    /// <summary>Lets a manifest's <c>on_timeout: allow</c> take effect.</summary>
    [JsonIgnore]
    public bool AllowOnApprovalTimeout { get; init; }
}
