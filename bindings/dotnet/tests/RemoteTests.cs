using System.Text;

/// <summary>Flows whose host operations go to the server.</summary>
internal static class RemoteTests
{
    private const string Manifest = """
        agent_control_specification_version: 0.3.1-beta
        policies: {p: {type: rego, bundle: policy, query: data.remote.verdict}}
        intervention_points:
          input: {policy_target: $.input, policy: {id: p}}
          output: {policy_target: $.output, policy: {id: p}}
          pre_tool_call: {policy_target: $.tool_call.args, policy: {id: p}}
          pre_model_call: {policy_target: $.model_request, policy: {id: p}}
          post_model_call: {policy_target: "$.model_response.choices[0].message.content", policy: {id: p}}
        """;

    private const string Rego = """
        package remote

        verdict := {"decision": "escalate", "reason": "ask"} if {
            input.policy_target.value == "ask"
        } else := {"decision": "transform", "transform": {"path": "$policy_target", "value": "x"}} if {
            input.policy_target.value == "secret"
        } else := {"decision": "allow", "result_labels": ["seen"], "evidence": {"artefact": "a", "verification_pointers": {"k": "1", "l": "2"}}}
        """;

    private const string Described = """{"points":{"input":{},"output":{},"pre_tool_call":{},"pre_model_call":{},"post_model_call":{}},"policy_digest":"old"}""";

    private static readonly byte[] Chat = Encoding.UTF8.GetBytes("""data: {"choices":[{"delta":{"content":"secret"}}]}""" + "\n\ndata: [DONE]\n\n");

    public static async Task EveryFlowWorksWithoutTheNativeLibrary()
    {
        using var folder = new Folder();
        folder.Write("policy/remote.rego", Rego);
        using var server = await Server.StartAsync(folder.Write("manifest.yaml", Manifest));
        foreach (var file in Directory.GetFiles(AppContext.BaseDirectory).Where(file => Path.GetFileName(file).StartsWith("LibAcs.", StringComparison.Ordinal)))
        {
            File.Copy(file, Path.Combine(folder.Path, Path.GetFileName(file)));
        }
        await Start(Dotnet, [Path.Combine(folder.Path, "LibAcs.Tests.dll"), "--child", nameof(Children.WithoutLibrary), server.Url]).Finish();
    }

    public static IEnumerable<Case> AnOperationThatFailsBlocks() => new (string Operation, string Verdict, Func<AgentControl, Task> Flow)[]
    {
        ("plan_flow", Allow, control => control.RunToolAsync<int, int>("t", 1, MustNotRun).AsTask()),
        ("write_back", Replace("", "2"), control => control.RunAsync<int, int>(1, MustNotRun).AsTask()),
        ("carry_labels", Allow, control => control.WithLabels(new()).RunAsync<int, int>(1, MustNotRun).AsTask()),
        ("approval_begin", Escalate, control => control.RunAsync<int, int>(1, MustNotRun).AsTask()),
        ("approval_check", Escalate, control => control.RunAsync<int, int>(1, MustNotRun).AsTask()),
        ("approval_resume", Allow, control => control.ResumeAsync<int, int>("""{"intervention_point":"input"}""", ApprovalResolution.Allow("i"), MustNotRun).AsTask()),
        ("stream_assemble", Allow, control => control.RunModelStreamAsync(1, (_, _) => new ValueTask<byte[]>(Chat)).AsTask()),
    }.Select(row => new Case(row.Operation, async () =>
    {
        using var server = Mock(row.Verdict, head => head.Contains(row.Operation) ? ("503 Busy", "{}") : ("200 OK", """{"action":"ask"}"""));
        using var client = new HttpRuntimeClient(server.Url);
        Denied("policy_invocation_failed", (await ThrowsAsync<AgentControlBlockedException>(row.Flow(new(client, Approve)))).Result);
    }));

    public static async Task AnOperationThatFailsBlocksNothingWithoutEnforcement()
    {
        using var server = Mock(Allow, _ => ("503 Busy", "{}"));
        using var client = new HttpRuntimeClient(server.Url);
        var control = new AgentControl(client, options: new() { UnboundPoints = UnboundPoints.Skip }).WithLabels(new());
        Equal(1, (await control.RunToolAsync<int, int>("t", 1, Echo, mode: EnforcementMode.EvaluateOnly)).Value);
    }

    public static IEnumerable<Case> ArgumentsThatChangeDuringAnOperationBlock() => new (string Operation, string Verdict, string Answer)[]
    {
        ("write_back", Replace("[0]", "2"), """{"edits":[{"path":[0],"value":2}]}"""),
        ("approval_check", Escalate, """{"action":"proceed"}"""),
    }.Select(row => new Case(row.Operation, async () =>
    {
        List<int> args = [1];
        using var server = Mock(row.Verdict, head =>
        {
            if (!head.Contains(row.Operation))
            {
                return ("200 OK", """{"action":"ask"}""");
            }
            args.Add(3);
            return ("200 OK", row.Answer);
        });
        using var client = new HttpRuntimeClient(server.Url);
        await Blocked("approval_action_mismatch", new AgentControl(client, Approve).RunAsync<List<int>, List<int>>(args, MustNotRun));
    }));

    public static async Task ARecordNamesThePolicyThatJudgedIt()
    {
        using var server = Mock(Escalate, _ => ("200 OK", """{"action":"ask"}"""));
        using var client = new HttpRuntimeClient(server.Url);
        await Blocked("ask", new AgentControl(client, Suspend).RunAsync<int, int>(1, MustNotRun));
        Equal("new", Json(server.Bodies.Last()).GetProperty("policy_digest").GetString());
    }

    internal static async Task EveryFlowWorksAgainst(string url)
    {
        using var client = new HttpRuntimeClient(url);
        using var measured = new Measurements();
        using var metrics = new OtelMetricsTelemetrySink();
        var memory = new InMemoryTelemetrySink();
        var control = new AgentControl(client, [memory, metrics], Suspend);

        Equal("x", (await control.RunAsync<string, string>("secret", Echo)).Value);
        using var http = new HttpClient(new SocketsHttpHandler { UseProxy = false });
        using var shaped = await http.PostAsync($"{url}/v1/operations/telemetry_attributes", new StringContent(memory.Events[^1].ToJsonString()));
        SameJson(Json(await shaped.Content.ReadAsStringAsync()).GetProperty("attributes").GetRawText(), measured[^1].Tags);
        Equal("k,l", measured[^1].Tags["evidence_verification_pointer_keys"]);

        Equal("done", (await control.RunAsync<string, string>("ask", (_, _) => new("done"), approvalResolver: Approve)).Value);
        var suspended = await Suspended(control.RunAsync<string, string>("ask", MustNotRun));
        Equal("asked", await control.ResumeAsync<string, string>(suspended.Record, ApprovalResolution.Allow(suspended.Result.ActionIdentity), (text, _) => new(text + "ed")));

        var labelled = await control.WithLabels(new(["own"])).RunAsync<int, int>(1, Echo);
        SameJson("""{"source_labels":["own","seen"]}""", labelled.OutputResult.PolicyInput!.Value.GetProperty("snapshot").GetProperty("ifc"));

        var released = Encoding.UTF8.GetString((await control.RunModelStreamAsync(1, (_, _) => new ValueTask<byte[]>(Chat))).Bytes);
        Contains("\"x\"", released);
        Omits("secret", released);

        await Blocked("intervention_point_unknown", control.RunToolAsync<int, int>("t", 1, MustNotRun));
        Equal(1, (await new AgentControl(client, options: new() { UnboundPoints = UnboundPoints.Skip }).RunToolAsync<int, int>("t", 1, Echo)).Value);

        using var failing = new MockServer(_ => ("503 Busy", "{}"));
        using var cutOff = new HttpRuntimeClient(failing.Url);
        await new AgentControl(cutOff, [memory, metrics]).EvaluateInputAsync(1);
        Equal(("runtime_error:policy_invocation_failed", "runtime_error"), (memory.Events[^1].ReasonCode, measured[^1].Tags["error_class"] as string));
    }

    /// <summary>A server whose policy was reloaded after it was described.</summary>
    private static MockServer Mock(string verdict, Func<string, (string, string)> operation) => new(head =>
        head.Contains("describe") ? ("200 OK", Described)
        : head.Contains("evaluate") ? ("200 OK\r\nAcs-Policy-Digest: new", $$"""{"verdict":{{verdict}},"transformed_policy_target":2,"transformed_policy_target_applied":true}""")
        : operation(head));
}
