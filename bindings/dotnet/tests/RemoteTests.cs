using System.Text;

/// <summary>Flows whose machine runs on a server.</summary>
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

    private const string Allowed = """{"verdict":{"decision":"allow"}}""";

    private static readonly HttpClient Http = new(new SocketsHttpHandler { UseProxy = false });
    private static readonly byte[] Chat = Encoding.UTF8.GetBytes("""data: {"choices":[{"delta":{"content":"secret"}}]}""" + "\n\ndata: [DONE]\n\n");

    public static async Task EveryFlowWorksWithoutTheNativeLibrary()
    {
        using var folder = new Folder();
        using var served = await Served.StartAsync();
        foreach (var file in Directory.GetFiles(AppContext.BaseDirectory).Where(file => Path.GetFileName(file).StartsWith("LibAcs.", StringComparison.Ordinal)))
        {
            File.Copy(file, Path.Combine(folder.Path, Path.GetFileName(file)));
        }
        await Start(Dotnet, [Path.Combine(folder.Path, "LibAcs.Tests.dll"), "--child", nameof(Children.WithoutLibrary), served.Server.Url]).Finish();
    }

    public static async Task APointThatAllowsCostsOneRequest()
    {
        using var served = await Served.StartAsync();
        using var relay = new Relay(served.Server.Url);
        var control = new AgentControl(relay.Client, telemetrySink: new InMemoryTelemetrySink()).WithLabels(new());
        var turn = await control.RunModelTurnAsync<int, int, JsonElement>(1, 1, (_, _) => new(Json("""{"choices":[{"message":{"content":"hi"}}]}""")));
        Equal(1, turn.OutputResult.PolicyInput!.Value.GetProperty("snapshot").GetProperty("input").GetInt32());
        Equal(4, relay.Requests.Count);
    }

    public static async Task ARedactedStreamIsSentOnce()
    {
        using var served = await Served.StartAsync();
        using var relay = new Relay(served.Server.Url);
        Omits("secret", Encoding.UTF8.GetString((await new AgentControl(relay.Client).RunModelStreamAsync(1, (_, _) => new ValueTask<byte[]>(Chat))).Bytes));
        SameJson("""["value","stream"]""", relay.Requests.Select(request => request.GetProperty("event")));
    }

    public static IEnumerable<Case> AValueThatChangesDuringARequestBlocks() => new (string Event, string Text)[]
    {
        ("value", "plain"), ("resolution", "ask"),
    }.Select(row => new Case(row.Event, async () =>
    {
        List<string> args = [row.Text];
        using var served = await Served.StartAsync(Manifest.Replace("$.input,", "\"$.input[0]\","));
        using var relay = new Relay(served.Server.Url, request => args.AddRange(request.GetProperty("event").ValueEquals(row.Event) ? ["more"] : []));
        await Blocked("approval_action_mismatch", new AgentControl(relay.Client, Approve).RunAsync<List<string>, List<string>>(args, MustNotRun));
    }));

    public static async Task AServerThatGoesDownStopsOnlyAnEnforcingFlow()
    {
        using var served = await Served.StartAsync();
        using var relay = new Relay(served.Server.Url);
        var sink = new InMemoryTelemetrySink();
        var control = new AgentControl(relay.Client, telemetrySink: sink);
        var withheld = await Blocked("policy_invocation_failed", control.RunAsync<int, int>(1, (value, _) =>
        {
            relay.Stop();
            return new(value);
        }));
        Equal(InterventionPoint.Output, withheld.InterventionPoint);
        await Blocked("policy_invocation_failed", control.RunToolAsync<int, int>("t", 1, MustNotRun));
        await Blocked("policy_invocation_failed", control.ResumeAsync<int, int>("""{"intervention_point":"input"}""", ApprovalResolution.Allow("i"), MustNotRun));

        sink.Clear();
        var turn = await control.RunModelTurnAsync<int, int, int>(1, 2, Echo, mode: EnforcementMode.EvaluateOnly);
        Equal(2, turn.Value);
        Denied("policy_invocation_failed", turn.OutputResult);
        Equal("Input PreModelCall PostModelCall Output", string.Join(' ', sink.Events.Select(found => found.InterventionPoint)));
        True(Chat.SequenceEqual((await control.RunModelStreamAsync(1, (_, _) => new ValueTask<byte[]>(Chat), mode: EnforcementMode.EvaluateOnly)).Bytes));
    }

    public static async Task AValueOverTheServersLimitIsLeftToTheMachine()
    {
        using var served = await Served.StartAsync(Manifest, "--max-body-bytes", "2000");
        using var client = new HttpRuntimeClient(served.Server.Url);
        var control = new AgentControl(client, options: new() { UnboundPoints = UnboundPoints.Skip });
        var large = new string('a', 3000);
        await Blocked("resource_limit_exceeded", control.RunAsync<string, string>(large, MustNotRun));
        Equal(large, (await control.RunToolAsync<int, string>("t", 1, (_, _) => new(large))).Value);
    }

    public static async Task AServerWithoutFlowsMustBeUpgraded()
    {
        using var server = new MockServer(_ => ("404 Not Found", "{}"));
        using var client = new HttpRuntimeClient(server.Url);
        Contains("upgrade the server", (await Blocked("policy_invocation_failed", new AgentControl(client).RunAsync<int, int>(1, MustNotRun))).ToString());
    }

    public static IEnumerable<Case> AnAnswerThatCannotBeFollowedBlocks() => new (string Name, string Members, string Result)[]
    {
        ("an unknown action", "'action':'skip','intervention_point':'input'", Allowed),
        ("another point", "'action':'proceed','intervention_point':'pre_tool_call','next_point':'output','next_work':'act'", Allowed),
        ("no result", "'action':'proceed','intervention_point':'input','next_point':'output','next_work':'act'", "null"),
        ("unknown work", "'action':'proceed','intervention_point':'input','next_point':'output','next_work':'wait'", Allowed),
        ("the same point again", "'action':'proceed','intervention_point':'input','next_point':'input','next_work':'act'", Allowed),
        ("an early end", "'action':'proceed','intervention_point':'input'", Allowed),
        ("a question with no resolver", "'action':'ask','intervention_point':'input'", Allowed),
        ("an evaluation", "'action':'evaluate','intervention_point':'input'", "null"),
    }.Select(row => new Case(row.Name, async () =>
    {
        using var server = new MockServer(_ => ("200 OK", $"{{{row.Members.Replace('\'', '"')},\n\"result\":{row.Result},\n\"state\":{{}}}}\n"));
        using var client = new HttpRuntimeClient(server.Url);
        Contains("cannot follow", (await Blocked("policy_invocation_failed", new AgentControl(client).RunAsync<int, int>(1, MustNotRun))).ToString());
    }));

    /// <summary>Windows has no SIGHUP, and so no reload.</summary>
    public static IEnumerable<Case> ARecordNamesThePolicyThatJudgedIt() => OperatingSystem.IsWindows() ? [] : [new("after a reload", async () =>
    {
        using var served = await Served.StartAsync();
        using var client = new HttpRuntimeClient(served.Server.Url);
        var (control, judgedBy) = (new AgentControl(client), await served.DigestAsync());
        var suspended = await Suspended(control.RunAsync<string, string>("ask", MustNotRun, approvalResolver: async (point, result, token) =>
        {
            await served.ReloadAsync(Manifest + "\nmetadata: {v: 2}");
            return await Suspend(point, result, token);
        }));
        Equal(judgedBy, Json(suspended.Record).GetProperty("policy_digest").GetString());
        await Blocked("approval_action_mismatch", control.ResumeAsync(suspended.Record, ApprovalResolution.Allow(suspended.Result.ActionIdentity)));

        var later = await Suspended(control.RunAsync<string, string>("ask", MustNotRun, approvalResolver: Suspend));
        Equal(await served.DigestAsync(), Json(later.Record).GetProperty("policy_digest").GetString());
    })];

    internal static async Task EveryFlowWorksAgainst(string url)
    {
        using var client = new HttpRuntimeClient(url);
        using var measured = new Measurements();
        using var metrics = new OtelMetricsTelemetrySink();
        var memory = new InMemoryTelemetrySink();
        var control = new AgentControl(client, [memory, metrics], Suspend);

        Equal("x", (await control.RunAsync<string, string>("secret", Echo)).Value);
        using var shaped = await Http.PostAsync($"{url}/v1/operations/telemetry_attributes", new StringContent(memory.Events[^1].ToJsonString()));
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

    /// <summary>A server of this class's policy.</summary>
    private sealed record Served(Folder Folder, Server Server) : IDisposable
    {
        public static async Task<Served> StartAsync(string manifest = Manifest, params string[] flags)
        {
            var folder = new Folder();
            folder.Write("policy/remote.rego", Rego);
            return new(folder, await Server.StartAsync(folder.Write("manifest.yaml", manifest), null, flags));
        }

        public async Task<string?> DigestAsync() => Json(await Http.GetStringAsync($"{Server.Url}/v1/describe")).GetProperty("policy_digest").GetString();

        public async Task ReloadAsync(string manifest)
        {
            const int SigHup = 1;
            var before = await DigestAsync();
            Folder.Write("manifest.yaml", manifest);
            Equal(0, Children.Kill(Server.Id, SigHup));
            while (await DigestAsync() == before)
            {
                await Task.Delay(10);
            }
        }

        public void Dispose()
        {
            Server.Dispose();
            Folder.Dispose();
        }
    }

    /// <summary>Stands between a client and its server, and keeps the requests.</summary>
    private sealed class Relay : IDisposable
    {
        private readonly MockServer server;

        public Relay(string url, Action<JsonElement>? onRequest = null)
        {
            server = new(head =>
            {
                var body = server!.Bodies.Last();
                Requests.Add(Json(body));
                onRequest?.Invoke(Requests[^1]);
                using var response = Http.Send(new(HttpMethod.Post, url + head.Split(' ')[1]) { Content = new StringContent(body) });
                using var answer = new StreamReader(response.Content.ReadAsStream());
                return ($"{(int)response.StatusCode} Relayed", answer.ReadToEnd());
            });
            Client = new(server.Url);
        }

        public HttpRuntimeClient Client { get; }

        public List<JsonElement> Requests { get; } = [];

        public void Stop() => server.Dispose();

        public void Dispose()
        {
            Client.Dispose();
            Stop();
        }
    }
}
