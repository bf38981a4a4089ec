using System.Text.Json.Nodes;
using System.Text.Json.Serialization;

internal static class FlowTests
{
    private static readonly Email Mail = new("a@example.com", "secret");

    public static async Task LaterPointsSeeTheTransformedValue()
    {
        var script = new Script { ["pre_tool_call"] = Replace(".body", "\"x\""), ["post_tool_call"] = Replace("", "null") };
        var run = await script.Control().RunToolAsync<Email, string?>("send", Mail, (mail, _) => new(mail.Body), "c1");
        Equal(null, run.Value);
        SameJson("""{"tool_call":{"name":"send","id":"c1","args":{"to":"a@example.com","body":"x"}},"tool_result":"x"}""", script.Snapshots[1]);
        Equal("secret", Mail.Body);
    }

    public static IEnumerable<Case> ATransformLandsAtItsPlace() => new (string Target, string Path)[]
    {
        ("tool_call", ".args.body"), ("tool_call.args", ".body"), ("tool_call.args.body", ""),
    }.Select(row => new Case(row.Target, async () => Equal(
        Mail with { Body = "x" },
        (await new Script { ["pre_tool_call"] = Replace(row.Path, "\"x\"") }.Control(Script.Manifest(toolTarget: row.Target)).RunToolAsync<Email, Email>("t", Mail, Echo)).Value)));

    public static IEnumerable<Case> ATransformKeepsTheType() => new object[]
    {
        new { To = "a", Body = "secret" },
        Json("""{"to":"a","body":"secret"}"""),
        new JsonObject { ["to"] = "a", ["body"] = "secret" },
        new SortedDictionary<string, string> { ["to"] = "a", ["body"] = "secret" },
        new Dictionary<string, object?> { ["to"] = "a", ["body"] = "secret" },
        new Letter("a", "secret"),
    }.Select(args => new Case(args.GetType().Name, async () =>
    {
        var value = (await new Script { ["input"] = Replace(".body", "\"x\"") }.Control().RunAsync<object, object>(args, Echo)).Value;
        Equal(args.GetType(), value.GetType());
        SameJson("""{"to":"a","body":"x"}""", value);
        SameJson("""{"to":"a","body":"secret"}""", args);
    }));

    public static async Task UntouchedSiblingsKeepTheirObjects()
    {
        var link = new Uri("https://example.com/");
        Dictionary<string, object?> args = new() { ["link"] = link, ["drafts"] = new List<Draft> { new() { Body = "secret", Cursor = 3 } } };
        var value = (await new Script { ["input"] = Replace(".drafts[0].body", "\"x\"") }.Control().RunAsync<Dictionary<string, object?>, Dictionary<string, object?>>(args, Echo)).Value;
        True(ReferenceEquals(link, value["link"]));
        True(value["drafts"] is List<Draft> and [{ Body: "x", Cursor: 3 }]);
        True(args["drafts"] is List<Draft> and [{ Body: "secret" }]);
    }

    public static async Task ATransformCanRemoveAndAddMembers()
    {
        var script = new Script { ["input"] = Replace("", """{"b":2,"c":18446744073709551615}""") };
        var run = await script.Control().RunAsync<Dictionary<string, ulong>, Dictionary<string, ulong>>(new() { ["a"] = 1, ["b"] = 2 }, Echo);
        SameJson("""{"b":2,"c":18446744073709551615}""", run.Value);
    }

    public static async Task ATransformThatCannotBeMappedBackBlocks()
    {
        await Blocked("transform_invalid", new Script { ["input"] = Replace(".body", "\"x\"") }.Control().RunAsync<Fixed, Fixed>(new(), MustNotRun));
        await Blocked("transform_invalid", new Script { ["input"] = Replace(".body", "[1]") }.Control().RunAsync<Email, Email>(Mail, MustNotRun));
        await Blocked("transform_invalid", new Script { ["input"] = Replace("", """{"to":"a","body":"b","dry_run":true}""") }.Control().RunAsync<Email, Email>(Mail, MustNotRun));
        await Blocked("transform_invalid", new Script { ["pre_tool_call"] = Replace(".name", "\"other\"") }
            .Control(Script.Manifest(toolTarget: "tool_call")).RunToolAsync<Email, Email>("t", Mail, MustNotRun));
    }

    public static async Task ATransformThatTheTypeUndoesBlocks()
    {
        await Blocked("transform_invalid", new Script { ["input"] = Replace("", """{"to":"a"}""") }.Control().RunAsync<Addressed, Addressed>(new("a"), MustNotRun));
        await Blocked("transform_invalid", new Script { ["input"] = Replace(".body", "\"\"") }.Control().RunAsync<Picky, Picky>(new(), MustNotRun));
    }

    public static async Task AFailedWriteBackQuotesNoContent()
    {
        var control = new Script { ["input"] = Replace(".body", "\"MARKER\"") }.Control();
        Omits("MARKER", (await Blocked("transform_invalid", control.RunAsync<Picky, Picky>(new(), MustNotRun))).ToString());
    }

    public static async Task ADenyStopsTheActionOrItsResult()
    {
        var before = await Blocked("no", new Script { ["pre_model_call"] = Deny }.Control().RunModelAsync<int, int>(1, MustNotRun));
        Equal("Agent Control Specification blocked pre_model_call (no).", before.Message);
        Equal(InterventionPoint.Output, (await Blocked("no", new Script { ["output"] = Deny }.Control().RunAsync<int, int>(1, Echo))).InterventionPoint);
    }

    public static async Task EvaluateOnlyChangesNothing()
    {
        var script = new Script { ["input"] = Replace("", "2"), ["pre_model_call"] = Escalate, ["post_model_call"] = Deny };
        var control = script.Control(Script.Manifest(without: "output"), Suspend);
        var turn = await control.RunModelTurnAsync<int, int, int>(1, 1, Echo, mode: EnforcementMode.EvaluateOnly);
        Equal((1, Decision.Transform, Decision.Escalate), (turn.Value, turn.InputResult.Verdict.Decision, turn.PreModelCallResult.Verdict.Decision));
        Denied("intervention_point_unknown", turn.OutputResult);
    }

    public static async Task AFailingActionSkipsThePostPoint()
    {
        var script = new Script();
        await ThrowsAsync<NotSupportedException>(script.Control().RunAsync<int, int>(1, MustNotRun).AsTask());
        Equal(1, script.Snapshots.Count);
    }

    public static async Task AnUnboundPostPointBlocksBeforeTheAction()
    {
        var manifest = Script.Manifest(without: "post_tool_call");
        var blocked = await Blocked("intervention_point_unknown", new Script().Control(manifest).RunToolAsync<int, int>("t", 1, MustNotRun));
        Contains("add intervention_points.post_tool_call", blocked.ToString());
        Equal(1, (await new Script().Control(manifest, options: new() { UnboundPoints = UnboundPoints.Skip }).RunToolAsync<int, int>("t", 1, Echo)).Value);
    }

    public static async Task ArgumentsThatChangeWhileJudgedBlock()
    {
        var draft = new Draft { Body = "hello" };
        await Blocked("approval_action_mismatch", new Script { OnEvaluate = () => draft.Body = "other" }.Control().RunToolAsync<Draft, Draft>("t", draft, MustNotRun));
    }

    public static async Task ALazySequenceGivesTheActionWhatWasJudged()
    {
        using var control = AgentControl.FromPath(EmailManifest);
        var runs = 0;
        var lines = Enumerable.Range(0, 1).Select(_ => $"run {++runs}");
        var run = await control.RunToolAsync<Email, IEnumerable<string>>("send_email", Mail, (_, _) => new(lines));
        Equal(("run 1", 1), (run.Value.Single(), runs));

        await Blocked("approval_action_mismatch", control.RunToolAsync<object, object>("send_email", new { Mail.To, Mail.Body, lines }, MustNotRun));
        var steady = new { Mail.To, Body = "TRACK-1", Lines = Enumerable.Range(1, 2).Select(number => number * 2) };
        SameJson("""{"to":"a@example.com","body":"[redacted]","lines":[2,4]}""", (await control.RunToolAsync<object, object>("send_email", steady, Echo)).Value);
    }

    public static async Task ArgumentsThatChangeInAHostsOwnRuntimeBlock()
    {
        List<string> body = ["hello"];
        using var inner = NativeAgentControlRuntime.FromPath(EmailManifest);
        var control = new AgentControl(new HostsRuntime(request =>
        {
            body.Add("other");
            return inner.EvaluateInterventionPointAsync(request);
        }));
        await Blocked("approval_action_mismatch", control.RunToolAsync<object, object>("send_email", new { To = "a@example.com", Body = "", Lines = body }, MustNotRun));
    }

    public static async Task ATurnCarriesTransformsIntoTheRequestAndResponse()
    {
        var script = new Script { ["input"] = Replace("", "\"clean\""), ["output"] = Replace("", "\"final\"") };
        var turn = await script.Control().RunModelTurnAsync<string, Email, Email>("secret", Mail, Echo, mail => mail.Body);
        Equal(Mail with { Body = "final" }, turn.Value);
        SameJson("""
            {"input":"clean","model_request":{"to":"a@example.com","body":"clean"},"model_response":{"to":"a@example.com","body":"clean"},"output":"clean"}
            """, script.Snapshots[3]);
        await Blocked("transform_invalid", script.Control().RunModelTurnAsync<string, string, string>("secret", "Say: secret", MustNotRun));
    }

    public static async Task AStreamingRequestIsRefused()
    {
        var control = new Script().Control();
        await Blocked("streaming_unsupported", control.RunModelAsync<object, object>(new { Tools = new { }, Stream = true }, MustNotRun));
        await Blocked("streaming_unsupported", control.RunModelTurnAsync<int, object, object>(1, new { Stream = true }, MustNotRun));
        SameJson("""{"tools":{"stream":true}}""", (await control.RunModelAsync<object, object>(new { Tools = new { Stream = true } }, Echo)).Value);
    }

    public static async Task ASessionReportsItsSummary()
    {
        var script = new Script();
        Equal(5, await script.Control().RunSessionAsync<string, int>("a", (session, _) =>
        {
            session.Summary = new { Turns = 2 };
            return new(5);
        }));
        await ThrowsAsync<IOException>(script.Control().RunSessionAsync<string, int>("b", (_, _) => throw new IOException()).AsTask());
        await script.Control().AgentShutdownAsync<object?>(null);
        SameJson("""[{"agent":"a"},{"summary":{"turns":2}},{"agent":"b"},{"summary":{}}]""", script.Snapshots);
        await Blocked("no", new Script { ["agent_startup"] = Deny }.Control().AgentStartupAsync("a"));
    }

    public static async Task ASessionKeepsItsTransforms()
    {
        var control = new Script { ["agent_startup"] = Replace(".body", "\"x\""), ["agent_shutdown"] = Replace(".body", "\"y\"") }.Control();
        var ended = await control.RunSessionAsync<Email, GuardedSession>(Mail, (session, _) =>
        {
            session.Summary = Mail;
            return new(session);
        });
        Equal((Mail with { Body = "x" }, Mail with { Body = "y" }), (ended.Agent as Email, ended.Summary as Email));
    }

    public static async Task LabelsFollowOnlyActionsThatWentAhead()
    {
        var script = new Script
        {
            ["input"] = """{"decision":"deny","reason":"no","result_labels":["denied"]}""",
            ["post_tool_call"] = """{"decision":"allow","result_labels":["pii"]}""",
        };
        var tracker = new LabelTracker();
        var plain = script.Control();
        var control = plain.WithLabels(tracker);
        await Blocked("no", control.RunAsync<int, int>(1, MustNotRun));
        await control.RunToolAsync<int, int>("t", 1, Echo);
        await control.AgentStartupAsync("a", snapshot: new Dictionary<string, object?> { ["ifc"] = Json("""{"source_labels":["own"],"x":1}""") });
        SameJson("""["pii"]""", tracker.Labels);
        SameJson("""{"source_labels":["own","pii"],"x":1}""", script.Snapshots[^1].GetProperty("ifc"));
        await plain.AgentStartupAsync("a");
        SameJson("""{"agent":"a"}""", script.Snapshots[^1]);
        await Blocked("request_invalid", control.AgentStartupAsync("a", snapshot: new Dictionary<string, object?> { ["ifc"] = 1 }));
    }

    public static async Task AHostsOwnRuntimeIsEnforced()
    {
        static AgentControl Answering(InterventionPointResult result) => new(new HostsRuntime(_ => new(result)));
        Equal(2, (await Answering(new(new(Decision.Transform), Json("2"))).RunAsync<int, int>(1, Echo)).Value);
        await Blocked("transform_invalid", Answering(new(new(Decision.Transform))).RunAsync<int, int>(1, MustNotRun));
        await Blocked("odd", Answering(new(new((Decision)9, "odd"))).RunAsync<int, int>(1, MustNotRun));
        var input = Json("""{"intervention_point":"input"}""");
        Equal(1, (await Answering(new(new(Decision.Escalate), null, input, AgentControl.ActionIdentity(input))).RunAsync<int, int>(1, Echo, approvalResolver: Approve)).Value);
    }

    private readonly record struct Letter(string To, string Body);

    private sealed class Draft
    {
        public string Body { get; set; } = "";

        [JsonIgnore]
        public int Cursor { get; init; }
    }

    private sealed record Addressed(string To)
    {
        public string Body { get; } = "secret";
    }

    private sealed class Picky
    {
        private string body = "secret";

        public string Body
        {
            get => body;
            set => body = value == "" ? body : throw new FormatException(value);
        }
    }

    private sealed class Fixed
    {
        public string Body { get; } = "secret";
    }
}
