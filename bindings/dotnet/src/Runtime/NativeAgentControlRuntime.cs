using System.Runtime.CompilerServices;
using System.Text;
using System.Text.Json.Nodes;

namespace AgentControlSpecification;

/// <summary>The runtime in this process. Threads may share it. Once disposed, it denies.</summary>
public sealed class NativeAgentControlRuntime : IAgentControlRuntime, IPolicyLabelSource, IWireRuntime, IDisposable
{
    private const string PolicyTimeoutVariable = "ACS_OPA_TIMEOUT_MS";
    private const string Disposed = "the runtime was disposed";

    private readonly RuntimeHandle handle;
    private readonly IAnnotatorDispatcher? annotatorDispatcher;
    private readonly IPolicyDispatcher? policyDispatcher;
    private readonly Action<string>? auditSink;
    private volatile Description description;

    /// <summary>Loads a manifest given as YAML or JSON text, its UTF-8 bytes, or an object to serialize.</summary>
    /// <exception cref="InvalidOperationException">The manifest or one of its policies is invalid.</exception>
    public NativeAgentControlRuntime(
        object manifest,
        IAnnotatorDispatcher? annotatorDispatcher = null,
        IPolicyDispatcher? policyDispatcher = null,
        PerfTelemetry perfTelemetry = PerfTelemetry.Off,
        AgentControlOptions? options = null)
        : this("manifest", ManifestText(manifest), annotatorDispatcher, policyDispatcher, perfTelemetry, options)
    {
    }

    private NativeAgentControlRuntime(
        string sourceName, JsonNode source, IAnnotatorDispatcher? annotators, IPolicyDispatcher? policies, PerfTelemetry perfTelemetry, AgentControlOptions? options)
    {
        (annotatorDispatcher, policyDispatcher, auditSink) = (annotators, policies, options?.AuditSink);
        var config = JsonObject.Create(WireJson.Parse(WireJson.Write(options ?? new())))!;
        config[sourceName] = source;
        config["host_annotators"] = annotators is not null;
        config["host_policies"] = policies is not null;
        config["host_audit"] = auditSink is not null;
        config["perf_telemetry"] = (int)perfTelemetry;
        // .NET keeps its own copy of the environment, which the library cannot see.
        config["env"] = new JsonObject { [PolicyTimeoutVariable] = Environment.GetEnvironmentVariable(PolicyTimeoutVariable) ?? "" };
        handle = RuntimeHandle.Load(WireJson.Write(config));
        description = Operations.Call("describe", new { }, handle).Read<Description>();
    }

    private delegate T Reader<T>(Span<byte> json, byte[] request, bool waited);

    internal string? PolicyDigest => description.PolicyDigest;

    /// <summary>Loads a manifest file, with what it extends.</summary>
    public static NativeAgentControlRuntime FromPath(
        string path,
        IAnnotatorDispatcher? annotatorDispatcher = null,
        IPolicyDispatcher? policyDispatcher = null,
        PerfTelemetry perfTelemetry = PerfTelemetry.Off,
        AgentControlOptions? options = null)
    {
        ArgumentException.ThrowIfNullOrEmpty(path);
        return new("manifest_path", path, annotatorDispatcher, policyDispatcher, perfTelemetry, options);
    }

    /// <summary>Merges manifest texts in order and loads the whole.</summary>
    public static NativeAgentControlRuntime FromManifestChain(
        IEnumerable<string> manifests,
        IAnnotatorDispatcher? annotatorDispatcher = null,
        IPolicyDispatcher? policyDispatcher = null,
        PerfTelemetry perfTelemetry = PerfTelemetry.Off,
        AgentControlOptions? options = null) =>
        new("manifest_chain", new JsonArray([.. manifests.Select(text => (JsonNode)text)]), annotatorDispatcher, policyDispatcher, perfTelemetry, options);

    /// <inheritdoc/>
    public ValueTask<InterventionPointResult> EvaluateInterventionPointAsync(InterventionPointRequest request, CancellationToken cancellationToken = default) =>
        ((IWireRuntime)this).EvaluateAsync(WireRequest.From(request), cancellationToken);

    /// <inheritdoc/>
    public PolicyLabelMap PolicyLabels() => new(
        description.Points.ToDictionary(point => point.Key, point => point.Value.PolicyId),
        description.Points.ToDictionary(point => point.Key, IReadOnlyList<string> (point) => [.. point.Value.Annotators ?? []]));

    /// <summary>Reads the manifest and its policies again. Sessions and logs go on.</summary>
    /// <exception cref="InvalidOperationException">They are invalid, and the old ones stay in use.</exception>
    public void Reload() => description = Operations.Call("reload", new { }, handle).Read<Description>();

    /// <summary>Releases the compiled policies. Evaluations in flight finish or deny.</summary>
    public void Dispose() => handle.Dispose();

    async ValueTask<InterventionPointResult> IWireRuntime.EvaluateAsync(WireRequest request, CancellationToken cancellationToken)
    {
        try
        {
            return await RunAsync("evaluate"u8, request.ToJson(), (json, sent, _) => ResultReader.Read(json, sent), cancellationToken).ConfigureAwait(false);
        }
        catch (RefusalException problem)
        {
            return problem.Refusal;
        }
    }

    ValueTask<FlowAnswer> IWireRuntime.StepAsync(FlowRequest request, CancellationToken cancellationToken) =>
        RunAsync("flow"u8, WireJson.Write(request), FlowAnswer.Read, cancellationToken);

    private static string ManifestText(object manifest) => manifest switch
    {
        null => throw new ArgumentNullException(nameof(manifest)),
        string text => text,
        byte[] bytes => new UTF8Encoding(false, throwOnInvalidBytes: true).GetString(bytes),
        _ => JsonSerializer.Serialize(manifest, HostJson.Options),
    };

    /// <summary>Returns what an answer holds, unless it is a step of an evaluation that has paused.</summary>
    private static (T? Done, JsonElement Step) Progress<T>(Span<byte> json, byte[] request, bool waited, Reader<T> read) =>
        json.StartsWith("{\"need\":"u8) ? (default, WireJson.Parse(json)) : (read(json, request, waited), default);

    private NativeText Call(ReadOnlySpan<byte> operation, byte[] arguments)
    {
        try
        {
            return handle.Call(operation, arguments);
        }
        catch (ObjectDisposedException)
        {
            throw new RefusalException(Disposed, Reasons.RequestInvalid);
        }
    }

    /// <summary>Runs an operation that may evaluate, and answers each step of that evaluation.</summary>
    private ValueTask<T> RunAsync<T>(ReadOnlySpan<byte> operation, byte[] request, Reader<T> read, CancellationToken cancellationToken)
    {
        cancellationToken.ThrowIfCancellationRequested();
        using var answer = Call(operation, request);
        var (done, step) = Progress(answer.Span, request, waited: false, read);
        return done is not null ? new(Audited(done)) : FinishAsync(step, request, read, cancellationToken);
    }

    private async ValueTask<T> FinishAsync<T>(JsonElement step, byte[] request, Reader<T> read, CancellationToken cancellationToken)
    {
        T? done = default;
        using var ahead = new AnnotatorsAhead(cancellationToken);
        while (done is null)
        {
            var id = step.GetProperty("id").GetInt64();
            try
            {
                var json = step.Text("need") == "io"
                    ? await BackgroundCalls.CallAsync("answer", new { id, env = Variables(step) }, handle, cancellationToken).ConfigureAwait(false)
                    : Answer(await AnswerOfAsync(id, step, ahead, cancellationToken).ConfigureAwait(false));
                (done, step) = Progress(json, request, waited: true, read);
            }
            catch (Exception failure)
            {
                Tell("cancel", new { id });
                if (failure is InvalidOperationException and not RefusalException)
                {
                    throw new RefusalException(failure is ObjectDisposedException ? Disposed : failure.Message, Reasons.RequestInvalid);
                }
                throw;
            }
        }
        return Audited(done);
    }

    /// <summary>Hands the sink the lines of an operation that is done. A sink that fails changes no verdict.</summary>
    private T Audited<T>(T done)
    {
        if (auditSink is not null)
        {
            TelemetryReporter.Try(() =>
            {
                foreach (var line in Operations.Call("audit_lines", new { }, handle).GetProperty("lines").EnumerateArray())
                {
                    TelemetryReporter.Try(() => auditSink(line.GetString()!));
                }
            });
        }
        return done;
    }

    private byte[] Answer(object arguments)
    {
        using var answer = Call("answer"u8, WireJson.Write(arguments));
        return answer.Span.ToArray();
    }

    private static Dictionary<string, string?> Variables(JsonElement step) => (step.Member("env")?.Read<string[]>() ?? []).Distinct()
        .Select(name => KeyValuePair.Create(name, Environment.GetEnvironmentVariable(name)))
        .Where(variable => variable.Value is not null)
        .ToDictionary();

    private async ValueTask<StepAnswer> AnswerOfAsync(long id, JsonElement step, AnnotatorsAhead ahead, CancellationToken cancellationToken)
    {
        foreach (var later in step.Member("ahead")?.Read<JsonElement[]>() ?? [])
        {
            ahead.Start(later.Text("name")!, token => DispatchAsync(later, hold: null, token));
        }
        void Hold(bool held) => Tell("hold", new { id, held });
        if (step.Member("was_ahead") is null)
        {
            return await DispatchAsync(step, Hold, cancellationToken).ConfigureAwait(false) with { Id = id };
        }
        // It has kept its own time.
        Hold(true);
        var answer = await ahead.Take(step.Text("name")!).ConfigureAwait(false);
        Hold(false);
        return answer with { Id = id };
    }

    private async Task<StepAnswer> DispatchAsync(JsonElement step, Action<bool>? hold, CancellationToken cancellationToken)
    {
        var isPolicy = step.Text("need") == "policy";
        try
        {
            var (output, timedOut) = await HostCallback.RunAsync(
                token => isPolicy
                    ? policyDispatcher!.EvaluateAsync(step.GetProperty("invocation"), token)
                    : annotatorDispatcher!.DispatchAsync(step.Text("name")!, step.GetProperty("config"), step.GetProperty("input"), token),
                step.GetProperty("timeout_ms").GetInt64(),
                lane: (RuntimeHelpers.GetHashCode(isPolicy ? policyDispatcher : annotatorDispatcher), step.Text("name")),
                hold,
                cancellationToken).ConfigureAwait(false);
            return timedOut ? new() { Failure = "timed_out" } : new() { Output = output.GetRawText() };
        }
        catch (Exception failure) when (failure is not NoThreadException)
        {
            cancellationToken.ThrowIfCancellationRequested();
            var timedOut = !isPolicy && failure.Message.Contains(Reasons.AnnotationTimeout, StringComparison.Ordinal);
            // The message can quote the snapshot, so only the type goes into the diagnostics.
            return new() { Failure = timedOut ? "timed_out" : "failed", Detail = failure.GetType().Name };
        }
    }

    private void Tell(string operation, object arguments)
    {
        try
        {
            Operations.Call(operation, arguments, handle);
        }
        catch (InvalidOperationException)
        {
            // The runtime was disposed, which drops its evaluations too.
        }
    }

    private sealed record Description(Dictionary<string, PointDescription> Points, string PolicyDigest);

    private sealed record PointDescription(string PolicyId, string[]? Annotators);
}
