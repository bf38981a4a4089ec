using System.Text;

internal static class StreamTests
{
    private const string Usage = """data: {"id":"c","choices":[],"usage":{"total_tokens":9}}""" + "\n\ndata: [DONE]\n\n";

    private static readonly string Chat = Chunk("sec") + Chunk("ret é") + Usage;

    public static async Task APermittedStreamIsReleasedAsItCame()
    {
        var run = await Run(new Script().Control(), Chat);
        Equal(Chat, Encoding.UTF8.GetString(run.Bytes));
        Equal("secret é", Content(run.AssembledResponse));
    }

    public static async Task ASecretSplitAcrossChunksIsRedacted()
    {
        var run = await Run(new Script { ["post_model_call"] = Replace(".choices[0].message.content", "\"x\"") }.Control(), Chat);
        Omits("sec", Encoding.UTF8.GetString(run.Bytes));
        var released = AgentControlStreaming.AssembleSseStream(run.Bytes);
        Equal("secret é", Content(run.AssembledResponse));
        Equal(("x", "x", 9), (Content(run.Value), Content(released), released.GetProperty("usage").GetProperty("total_tokens").GetInt32()));
    }

    public static IEnumerable<Case> OtherFormatsAreRedacted() => new (StreamFormat Format, string Path, string[] Events)[]
    {
        (StreamFormat.AnthropicMessages, ".content[0].text",
        [
            """{"type":"message_start","message":{"id":"m","type":"message","role":"assistant","content":[]}}""",
            """{"type":"content_block_start","index":0,"content_block":{"type":"text","text":""}}""",
            """{"type":"content_block_delta","index":0,"delta":{"type":"text_delta","text":"secret"}}""",
            """{"type":"content_block_stop","index":0}""",
            """{"type":"message_delta","delta":{"stop_reason":"end_turn"}}""",
            """{"type":"message_stop"}""",
        ]),
        (StreamFormat.OpenAIResponses, ".output[0].content[0].text",
        [
            """{"type":"response.completed","response":{"id":"r","status":"completed","output":[{"type":"message","content":[{"type":"output_text","text":"secret"}]}]}}""",
        ]),
    }.Select(row => new Case(row.Format.ToString(), async () =>
    {
        var sse = Encoding.UTF8.GetBytes(string.Concat(row.Events.Select(data => $"event: {Json(data).GetProperty("type")}\ndata: {data}\n\n")));
        var control = new Script { ["post_model_call"] = Replace(row.Path, "\"hidden\"") }.Control();
        var released = Encoding.UTF8.GetString((await control.RunModelStreamAsync(0, (_, _) => new ValueTask<byte[]>(sse), format: row.Format)).Bytes);
        Contains("hidden", released);
        Omits("secret", released);
    }));

    public static async Task ALongStreamPasses()
    {
        var sse = Encoding.UTF8.GetBytes(string.Concat(Enumerable.Repeat(Chunk("a"), 100_000)) + Usage);
        Equal(100_000, Content((await new Script().Control().RunModelStreamAsync(0, (_, _) => new ValueTask<byte[]>(sse))).Value)!.Length);
    }

    public static async Task WhatThePolicyCannotSeeIsBlocked()
    {
        await Blocked("resource_limit_exceeded", Run(new Script().Control(options: new() { MaxStreamEvents = 1 }), Chat));
        Throws<StreamingUnsupportedException>(() => AgentControlStreaming.AssembleSseStream([0xFF]));
    }

    public static async Task AnEndlessStreamStopsAtTheLimit()
    {
        await Blocked("resource_limit_exceeded", new Script().Control(options: new() { MaxStreamBytes = 100 }).RunModelStreamAsync(0, (_, _) => Bytes(Chat, int.MaxValue)));
        await ThrowsAsync<StreamingUnsupportedException>(AgentControlStreaming.CollectStreamBytesAsync(Bytes(Chat, int.MaxValue), new(100)).AsTask());
    }

    public static async Task EvaluateOnlyReleasesAnyStream()
    {
        var run = await new Script().Control().RunModelStreamAsync(0, (_, _) => Bytes("not events"), mode: EnforcementMode.EvaluateOnly, limits: new(2));
        Equal("not events", Encoding.UTF8.GetString(run.Bytes));
        Denied("resource_limit_exceeded", run.PostModelCallResult);
    }

    public static async Task AGuardedClientHandsOnAStreamThatNoPolicyJudges()
    {
        var client = new StreamingClient();
        var skipping = new Script().Control(Script.Manifest(without: "post_model_call"), options: new() { UnboundPoints = UnboundPoints.Skip });
        var chunks = await client.UseAgentControl(skipping).GetResponseAsync(new { Stream = true });
        Equal(0, client.Sent);
        await using var reader = chunks.GetAsyncEnumerator();
        Equal((true, 1), (await reader.MoveNextAsync(), client.Sent));
        await Blocked("streaming_unsupported", client.UseAgentControl(new Script().Control()).GetResponseAsync(new { Stream = true }));
    }

    public static async Task AnUpstreamErrorStaysTheProviders() => await ThrowsAsync<HttpRequestException>(
        new Script().Control().RunModelStreamAsync(0, ValueTask<byte[]> (_, _) => throw new HttpRequestException("429")).AsTask());

    private static string Chunk(string text) => $$$"""data: {"id":"c","choices":[{"index":0,"delta":{"content":"{{{text}}}"}}]}""" + "\n\n";

    private static string? Content(JsonElement response) => response.GetProperty("choices")[0].GetProperty("message").GetProperty("content").GetString();

    private static ValueTask<ModelStreamRunResult> Run(AgentControl control, string sse) => control.RunModelStreamAsync(new { Stream = true }, (_, _) => Bytes(sse));

    private static async IAsyncEnumerable<byte[]> Bytes(string text, int times = 1)
    {
        foreach (var one in Enumerable.Repeat(text, times).SelectMany(Encoding.UTF8.GetBytes))
        {
            await Task.Yield();
            yield return [one];
        }
    }

    private sealed class StreamingClient : IAgentControlChatClient<object, IAsyncEnumerable<byte[]>>
    {
        public int Sent { get; private set; }

        public ValueTask<IAsyncEnumerable<byte[]>> GetResponseAsync(object request, IReadOnlyDictionary<string, object?>? snapshot, CancellationToken cancellationToken) =>
            new(Counted());

        private async IAsyncEnumerable<byte[]> Counted()
        {
            await foreach (var chunk in Bytes(Chat))
            {
                Sent++;
                yield return chunk;
            }
        }
    }
}
