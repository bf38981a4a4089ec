using System.Runtime.CompilerServices;
using System.Text;

namespace AgentControlSpecification;

/// <summary>Bounds on one stream. Null selects the runtime's limit.</summary>
public sealed record StreamingLimits(long? MaxStreamBytes = null, int? MaxStreamEvents = null);

/// <summary>Turns server-sent events into a whole response, and back.</summary>
public static class AgentControlStreaming
{
    /// <summary>Reads a stream to its end.</summary>
    /// <exception cref="StreamingUnsupportedException">It is over the limit.</exception>
    public static async ValueTask<byte[]> CollectStreamBytesAsync(
        IAsyncEnumerable<byte[]> stream, StreamingLimits? limits = null, CancellationToken cancellationToken = default)
    {
        var limit = MaxBytes(limits);
        var bytes = await ReadPastAsync(stream, limit, cancellationToken).ConfigureAwait(false);
        return bytes.Length <= limit ? bytes : throw new StreamingUnsupportedException(OverLimit(limit));
    }

    /// <summary>Returns the response that the events add up to.</summary>
    /// <exception cref="StreamingUnsupportedException">The stream is malformed, or has a field that cannot be assembled.</exception>
    public static JsonElement AssembleSseStream(byte[] raw, StreamingLimits? limits = null, StreamFormat format = StreamFormat.OpenAIChat) =>
        raw.Length > MaxBytes(limits)
            ? throw new StreamingUnsupportedException(OverLimit(MaxBytes(limits)))
            : Require("stream_assemble", AssembleArguments(raw, limits, format)).GetProperty("response");

    /// <summary>Returns events that give <paramref name="response"/>, a changed copy of the assembled <paramref name="template"/>.</summary>
    /// <exception cref="StreamingUnsupportedException">The response does not have the format's shape.</exception>
    public static byte[] SynthesizeSseStream(JsonElement response, JsonElement template, StreamFormat format = StreamFormat.OpenAIChat) =>
        Sse(Require("stream_synthesize", SynthesizeArguments(response, template, format)));

    /// <summary>Reads to the end, or to the first chunk that passes the limit.</summary>
    internal static async ValueTask<byte[]> ReadPastAsync(IAsyncEnumerable<byte[]> stream, long limit, CancellationToken cancellationToken)
    {
        using var collected = new MemoryStream();
        await foreach (var chunk in stream.WithCancellation(cancellationToken).ConfigureAwait(false))
        {
            cancellationToken.ThrowIfCancellationRequested();
            collected.Write(chunk);
            if (collected.Length > limit)
            {
                break;
            }
        }
        return collected.ToArray();
    }

    internal static ValueTask<Answer> AssembleAsync(IWireRuntime runtime, byte[] raw, StreamingLimits limits, StreamFormat format, CancellationToken cancellationToken) =>
        raw.Length > MaxBytes(limits)
            ? new(new Answer(default, InterventionPointResult.Refusal(Reasons.ResourceLimitExceeded, OverLimit(MaxBytes(limits)))))
            : CallAsync(runtime, "stream_assemble", AssembleArguments(raw, limits, format), cancellationToken);

    internal static ValueTask<Answer> SynthesizeAsync(
        IWireRuntime runtime, JsonElement response, JsonElement template, StreamFormat format, CancellationToken cancellationToken) =>
        CallAsync(runtime, "stream_synthesize", SynthesizeArguments(response, template, format), cancellationToken);

    internal static byte[] Sse(JsonElement synthesized) => Encoding.UTF8.GetBytes(synthesized.Text("sse")!);

    private static long MaxBytes(StreamingLimits? limits) => limits?.MaxStreamBytes ?? AgentControlStreamingExtensions.DefaultMaxStreamBytes;

    private static string OverLimit(long limit) => $"the stream is over max_stream_bytes ({limit})";

    private static object AssembleArguments(byte[] raw, StreamingLimits? limits, StreamFormat format) =>
        new { format = WireNames.StreamFormats.Name((int)format), sse_base64 = raw, limits?.MaxStreamBytes, limits?.MaxStreamEvents };

    private static object SynthesizeArguments(JsonElement response, JsonElement template, StreamFormat format) =>
        new { format = WireNames.StreamFormats.Name((int)format), response, template, @as = "sse" };

    private static async ValueTask<Answer> CallAsync(IWireRuntime runtime, string operation, object arguments, CancellationToken cancellationToken)
    {
        try
        {
            var answer = await runtime.CallAsync(operation, arguments, cancellationToken).ConfigureAwait(false);
            return new(answer, answer.Member("result") is { } refusal ? ResultReader.Read(refusal) : null);
        }
        catch (InvalidOperationException failure)
        {
            return new(default, InterventionPointResult.Refusal(Reasons.StreamingUnsupported, failure));
        }
    }

    private static JsonElement Require(string operation, object arguments)
    {
        JsonElement answer;
        try
        {
            answer = Operations.Call(operation, arguments);
        }
        catch (InvalidOperationException failure)
        {
            throw new StreamingUnsupportedException(failure.Message, failure);
        }
        return answer.Member("result") is { } refusal ? throw new StreamingUnsupportedException(string.Join('\n', ResultReader.Read(refusal).Diagnostics)) : answer;
    }

    internal readonly record struct Answer(JsonElement Json, InterventionPointResult? Refusal);
}

/// <summary>Guards a model call whose answer is a stream.</summary>
public static class AgentControlStreamingExtensions
{
    /// <summary>The default of <see cref="StreamingLimits.MaxStreamBytes"/>.</summary>
    public const int DefaultMaxStreamBytes = 64 << 20;

    /// <summary>The default of <see cref="StreamingLimits.MaxStreamEvents"/>.</summary>
    public const int DefaultMaxStreamEvents = 1_000_000;

    /// <summary>Judges the request, reads the whole stream, and judges the response before any byte is released.</summary>
    /// <exception cref="AgentControlInterruptionException">A point blocked or suspended the call, or the stream cannot be assembled.</exception>
    public static async ValueTask<ModelStreamRunResult> RunModelStreamAsync<TRequest>(
        this AgentControl control, TRequest modelRequest, Func<TRequest, CancellationToken, IAsyncEnumerable<byte[]>> execute,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null,
        StreamingLimits? limits = null, CancellationToken cancellationToken = default, StreamFormat format = StreamFormat.OpenAIChat)
    {
        ArgumentNullException.ThrowIfNull(execute);
        var flow = new Flow(control, Snapshots.Copy(snapshot), mode, approvalResolver, cancellationToken) { Streams = true };
        await flow.PlanAsync(InterventionPoint.PreModelCall, InterventionPoint.PostModelCall).ConfigureAwait(false);
        var maxBytes = limits?.MaxStreamBytes ?? control.Options.MaxStreamBytes ?? flow.Description.Limits?.MaxStreamBytes ?? DefaultMaxStreamBytes;
        var maxEvents = limits?.MaxStreamEvents ?? control.Options.MaxStreamEvents ?? flow.Description.Limits?.MaxStreamEvents;

        var request = await flow.PassAsync(InterventionPoint.PreModelCall, modelRequest).ConfigureAwait(false);
        // Without enforcement the caller gets the whole stream, whatever its size.
        var original = await AgentControlStreaming.ReadPastAsync(
            execute(request.Value, cancellationToken), flow.Enforces ? maxBytes : long.MaxValue, cancellationToken).ConfigureAwait(false);
        var (answer, refusal) = await AgentControlStreaming.AssembleAsync(control.Runtime, original, new(maxBytes, maxEvents), format, cancellationToken).ConfigureAwait(false);
        if (refusal is not null)
        {
            return flow.Enforces
                ? throw new AgentControlBlockedException(InterventionPoint.PostModelCall, refusal)
                : new(WireJson.Null, request.Result, refusal, original, WireJson.Null, original);
        }

        var assembled = answer.GetProperty("response");
        var response = await flow.PassAsync(InterventionPoint.PostModelCall, assembled).ConfigureAwait(false);
        var released = original;
        if (flow.Transforms(response.Result))
        {
            (answer, refusal) = await AgentControlStreaming.SynthesizeAsync(control.Runtime, response.Value, assembled, format, cancellationToken).ConfigureAwait(false);
            released = refusal is null ? AgentControlStreaming.Sse(answer) : throw new AgentControlBlockedException(InterventionPoint.PostModelCall, refusal);
        }
        return new(response.Value, request.Result, response.Result, released, assembled, original);
    }

    /// <summary>The same for a stream that arrives as one array.</summary>
    /// <exception cref="AgentControlInterruptionException">A point blocked or suspended the call, or the stream cannot be assembled.</exception>
    public static ValueTask<ModelStreamRunResult> RunModelStreamAsync<TRequest>(
        this AgentControl control, TRequest modelRequest, Func<TRequest, CancellationToken, ValueTask<byte[]>> execute,
        Snapshot? snapshot = null, EnforcementMode mode = EnforcementMode.Enforce, ApprovalResolver? approvalResolver = null,
        StreamingLimits? limits = null, CancellationToken cancellationToken = default, StreamFormat format = StreamFormat.OpenAIChat)
    {
        ArgumentNullException.ThrowIfNull(execute);
        return control.RunModelStreamAsync(modelRequest, AsOneChunk, snapshot, mode, approvalResolver, limits, cancellationToken, format);

        async IAsyncEnumerable<byte[]> AsOneChunk(TRequest request, [EnumeratorCancellation] CancellationToken token)
        {
            yield return await execute(request, token).ConfigureAwait(false);
        }
    }
}
