namespace AgentControlSpecification;

public sealed partial class AgentControl
{
    /// <summary>Loads a manifest given as YAML or JSON text, its UTF-8 bytes, or an object to serialize.</summary>
    /// <exception cref="InvalidOperationException">The manifest or one of its policies is invalid.</exception>
    public static AgentControl FromNative(
        object manifest,
        IAnnotatorDispatcher? annotatorDispatcher = null,
        IPolicyDispatcher? policyDispatcher = null,
        ApprovalResolver? approvalResolver = null,
        PerfTelemetry perfTelemetry = PerfTelemetry.Off,
        ITelemetrySink? telemetrySink = null,
        AgentControlOptions? options = null) =>
        Owning(new NativeAgentControlRuntime(manifest, annotatorDispatcher, policyDispatcher, perfTelemetry, options), approvalResolver, telemetrySink, options);

    /// <summary>Loads a manifest given as YAML or JSON text, its UTF-8 bytes, or an object to serialize. It reports to several sinks.</summary>
    public static AgentControl FromNative(
        object manifest,
        IEnumerable<ITelemetrySink> telemetrySinks,
        IAnnotatorDispatcher? annotatorDispatcher = null,
        IPolicyDispatcher? policyDispatcher = null,
        ApprovalResolver? approvalResolver = null,
        PerfTelemetry perfTelemetry = PerfTelemetry.Off,
        AgentControlOptions? options = null) =>
        FromNative(manifest, annotatorDispatcher, policyDispatcher, approvalResolver, perfTelemetry, new MultiSink(telemetrySinks), options);

    /// <summary>Loads a manifest file, with what it extends.</summary>
    /// <exception cref="InvalidOperationException">The manifest or one of its policies is invalid.</exception>
    public static AgentControl FromPath(
        string path,
        IAnnotatorDispatcher? annotatorDispatcher = null,
        IPolicyDispatcher? policyDispatcher = null,
        ApprovalResolver? approvalResolver = null,
        PerfTelemetry perfTelemetry = PerfTelemetry.Off,
        ITelemetrySink? telemetrySink = null,
        AgentControlOptions? options = null) =>
        Owning(NativeAgentControlRuntime.FromPath(path, annotatorDispatcher, policyDispatcher, perfTelemetry, options), approvalResolver, telemetrySink, options);

    /// <summary>Loads a manifest file, with what it extends. It reports to several sinks.</summary>
    public static AgentControl FromPath(
        string path,
        IEnumerable<ITelemetrySink> telemetrySinks,
        IAnnotatorDispatcher? annotatorDispatcher = null,
        IPolicyDispatcher? policyDispatcher = null,
        ApprovalResolver? approvalResolver = null,
        PerfTelemetry perfTelemetry = PerfTelemetry.Off,
        AgentControlOptions? options = null) =>
        FromPath(path, annotatorDispatcher, policyDispatcher, approvalResolver, perfTelemetry, new MultiSink(telemetrySinks), options);

    /// <summary>Merges manifest texts in order and loads the whole.</summary>
    /// <exception cref="InvalidOperationException">The manifest or one of its policies is invalid.</exception>
    public static AgentControl FromManifestChain(
        IEnumerable<string> manifests,
        IAnnotatorDispatcher? annotatorDispatcher = null,
        IPolicyDispatcher? policyDispatcher = null,
        ApprovalResolver? approvalResolver = null,
        PerfTelemetry perfTelemetry = PerfTelemetry.Off,
        ITelemetrySink? telemetrySink = null,
        AgentControlOptions? options = null) =>
        Owning(NativeAgentControlRuntime.FromManifestChain(manifests, annotatorDispatcher, policyDispatcher, perfTelemetry, options), approvalResolver, telemetrySink, options);

    /// <summary>Merges manifest texts in order and loads the whole. It reports to several sinks.</summary>
    public static AgentControl FromManifestChain(
        IEnumerable<string> manifests,
        IEnumerable<ITelemetrySink> telemetrySinks,
        IAnnotatorDispatcher? annotatorDispatcher = null,
        IPolicyDispatcher? policyDispatcher = null,
        ApprovalResolver? approvalResolver = null,
        PerfTelemetry perfTelemetry = PerfTelemetry.Off,
        AgentControlOptions? options = null) =>
        FromManifestChain(manifests, annotatorDispatcher, policyDispatcher, approvalResolver, perfTelemetry, new MultiSink(telemetrySinks), options);

    /// <summary>Loads a manifest file on the thread pool.</summary>
    public static ValueTask<AgentControl> FromPathAsync(
        string path,
        IAnnotatorDispatcher? annotatorDispatcher = null,
        IPolicyDispatcher? policyDispatcher = null,
        ApprovalResolver? approvalResolver = null,
        PerfTelemetry perfTelemetry = PerfTelemetry.Off,
        CancellationToken cancellationToken = default,
        ITelemetrySink? telemetrySink = null,
        AgentControlOptions? options = null) =>
        new(Task.Run(() => FromPath(path, annotatorDispatcher, policyDispatcher, approvalResolver, perfTelemetry, telemetrySink, options), cancellationToken)
            .WaitAsync(cancellationToken));

    /// <summary>Loads a manifest file on the thread pool. It reports to several sinks.</summary>
    public static ValueTask<AgentControl> FromPathAsync(
        string path,
        IEnumerable<ITelemetrySink> telemetrySinks,
        IAnnotatorDispatcher? annotatorDispatcher = null,
        IPolicyDispatcher? policyDispatcher = null,
        ApprovalResolver? approvalResolver = null,
        PerfTelemetry perfTelemetry = PerfTelemetry.Off,
        CancellationToken cancellationToken = default,
        AgentControlOptions? options = null) =>
        FromPathAsync(path, annotatorDispatcher, policyDispatcher, approvalResolver, perfTelemetry, cancellationToken, new MultiSink(telemetrySinks), options);

    private static AgentControl Owning(NativeAgentControlRuntime runtime, ApprovalResolver? resolver, ITelemetrySink? sink, AgentControlOptions? options) =>
        new(runtime, resolver, sink, options) { OwnedRuntime = runtime };
}
