using Snapshot = System.Collections.Generic.IReadOnlyDictionary<string, object?>;

internal static class AdapterTests
{
    private delegate Task<string?> Route(AgentControl control, Context context);

    private static readonly (string Name, string Before, string After, Route Call)[] Routes =
    [
        ("chat client", "pre_model_call", "post_model_call", async (control, context) => await context.UseAgentControl(control).GetResponseAsync(context.Input)),
        ("tool filter", "pre_tool_call", "post_tool_call", async (control, context) =>
            (await new AgentControlToolInvocationFilter<string, string>(control).InvokeAsync("t", context.Input, context.Run)).Value),
        ("MCP provider", "pre_tool_call", "post_tool_call", async (control, context) =>
            (await new AgentControlMcpToolProvider<string, string>(control, context.Run).CallToolAsync("t", context.Input)).Value),
        ("agent middleware", "input", "output", async (control, context) =>
            (await new AgentControlAgentMiddleware<string, string>(control).InvokeAsync(context.Input, context.Run)).Value),
        ("Semantic Kernel filter", "pre_tool_call", "post_tool_call", (control, context) =>
            context.After(AgentControlFrameworkAdapters.SemanticKernelFunctionFilter<string, string>(control).InvokeAsync(context, context.Next))),
        ("Agent Framework function", "pre_tool_call", "post_tool_call", (control, context) =>
            context.After(AgentControlFrameworkAdapters.AgentFrameworkFunctionMiddleware<string, string>(control).InvokeAsync(context, context.Next))),
        ("AutoGen middleware", "input", "output", (control, context) =>
            context.After(AgentControlFrameworkAdapters.AutoGenMiddleware<string, string>(control).InvokeAsync(context, context.Next))),
        ("Agent Framework run", "input", "output", (control, context) =>
            context.After(AgentControlFrameworkAdapters.AgentFrameworkRunMiddleware<string, string>(control).InvokeAsync(context, context.Next))),
    ];

    public static IEnumerable<Case> ObeysBothPoints() => Routes.Select(route => new Case(route.Name, async () =>
    {
        var context = new Context();
        Equal("out", await route.Call(new Script { [route.Before] = Replace("", "\"in\""), [route.After] = Replace("", "\"out\"") }.Control(), context));
        Equal("in", context.Got);

        await ThrowsAsync<AgentControlBlockedException>(route.Call(new Script { [route.Before] = Deny }.Control(), context = new()));
        Equal(null, context.Got);

        await ThrowsAsync<AgentControlBlockedException>(route.Call(new Script { [route.After] = Deny }.Control(), context = new()));
        Equal(("secret", null), (context.Got, context.Output));
    }));

    public static IEnumerable<Case> ARedactedMcpResultLosesItsOtherCopy() => new (string Name, string Verdict)[]
    {
        ("in its content", Replace(".content[0].text", "\"x\"")), ("as a whole", Replace("", "\"x\"")),
    }.Select(row => new Case(row.Name, async () =>
    {
        var provider = new AgentControlMcpToolProvider<int, McpResult>(
            new Script { ["post_tool_call"] = row.Verdict }.Control(), (_, _) => new(new McpResult([new("text", "secret")], Json("""{"pin":"secret"}"""))));
        SameJson("""{"content":[{"type":"text","text":"x"}],"structuredContent":null}""", (await provider.CallToolAsync("t", 1)).Value);
    }));

    public static void AnUnsupportedFrameworkIsRefused() => Denied(
        "adapter_unsupported", Throws<AgentControlBlockedException>(() => new UnsupportedFrameworkAdapter<int>("other").Guard(1, new Script().Control())).Result);

    private sealed record McpResult(McpContent[] Content, JsonElement? StructuredContent);

    private sealed record McpContent(string Type, string Text);

    private sealed class Context
        : IAgentControlFunctionInvocationContext<string, string>, IAgentControlAgentInvocationContext<string, string>, IAgentControlChatClient<string, string>
    {
        public string? Got { get; private set; }
        public string Input { get; set; } = "secret";
        public string? Output { get; set; }
        public string Arguments { get => Input; set => Input = value; }
        public string? Result { get => Output; set => Output = value; }
        public string FunctionName => "t";
        public string? ToolCallId => null;
        public Snapshot? Snapshot => null;

        public ValueTask<string> Run(string input, CancellationToken _) => new(Got = input);

        public async ValueTask Next(object _, CancellationToken token) => Output = await Run(Input, token);

        public ValueTask<string> GetResponseAsync(string request, Snapshot? snapshot, CancellationToken cancellationToken) => Run(request, cancellationToken);

        public async Task<string?> After(ValueTask invocation)
        {
            await invocation;
            return Output;
        }
    }
}
