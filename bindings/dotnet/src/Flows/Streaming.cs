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
        var limit = limits?.MaxStreamBytes ?? AgentControlStreamingExtensions.DefaultMaxStreamBytes;
        var bytes = await ReadPastAsync(stream, limit, cancellationToken).ConfigureAwait(false);
        return bytes.Length <= limit ? bytes : throw new StreamingUnsupportedException(OverLimit(limit));
    }

    /// <summary>Returns the response that the events add up to.</summary>
    /// <exception cref="StreamingUnsupportedException">The stream is malformed, or has a field that cannot be assembled.</exception>
    public static JsonElement AssembleSseStream(byte[] raw, StreamingLimits? limits = null, StreamFormat format = StreamFormat.OpenAIChat) =>
        Require(Assemble(raw, limits ?? new(), format)).GetProperty("response");

    /// <summary>Returns events that give <paramref name="response"/>, a changed copy of the assembled <paramref name="template"/>.</summary>
    /// <exception cref="StreamingUnsupportedException">The response does not have the format's shape.</exception>
    public static byte[] SynthesizeSseStream(JsonElement response, JsonElement template, StreamFormat format = StreamFormat.OpenAIChat) =>
        Sse(Require(Synthesize(response, template, format)));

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

    internal static Answer Assemble(byte[] raw, StreamingLimits limits, StreamFormat format)
    {
        var limit = limits.MaxStreamBytes ?? AgentControlStreamingExtensions.DefaultMaxStreamBytes;
        return raw.Length > limit
            ? new(default, InterventionPointResult.Refusal(Reasons.ResourceLimitExceeded, OverLimit(limit)))
            : Call("stream_assemble"u8, new { format = WireNames.StreamFormats.Name((int)format), sse_base64 = raw, limits.MaxStreamBytes, limits.MaxStreamEvents });
    }

    internal static Answer Synthesize(JsonElement response, JsonElement template, StreamFormat format) =>
        Call("stream_synthesize"u8, new { format = WireNames.StreamFormats.Name((int)format), response, template, @as = "sse" });

    internal static byte[] Sse(JsonElement synthesized) => Encoding.UTF8.GetBytes(synthesized.Text("sse")!);

    private static string OverLimit(long limit) => $"the stream is over max_stream_bytes ({limit})";

    private static Answer Call(ReadOnlySpan<byte> operation, object arguments)
    {
        try
        {
            var answer = Operations.Call(operation, arguments);
            return new(answer, answer.Member("result") is { } refusal ? ResultReader.Read(refusal) : null);
        }
        catch (InvalidOperationException failure)
        {
            return new(default, InterventionPointResult.Refusal(Reasons.StreamingUnsupported, failure.Message));
        }
    }

    private static JsonElement Require(Answer answer) =>
        answer.Refusal is null ? answer.Json : throw new StreamingUnsupportedException(string.Join('\n', answer.Refusal.Diagnostics));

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
        var (answer, refusal) = AgentControlStreaming.Assemble(original, new(maxBytes, maxEvents), format);
        if (refusal is not null)
        {
            return new(WireJson.Null, request.Result, flow.Refuse(InterventionPoint.PostModelCall, refusal), original, WireJson.Null, original);
        }

        var assembled = answer.GetProperty("response");
        var response = await flow.PassAsync(InterventionPoint.PostModelCall, assembled).ConfigureAwait(false);
        var released = original;
        if (flow.Transforms(response.Result))
        {
            (answer, refusal) = AgentControlStreaming.Synthesize(response.Value, assembled, format);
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
