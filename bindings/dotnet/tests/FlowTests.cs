using System.Text.Json.Nodes;
using System.Text.Json.Serialization;

internal static class FlowTests
{
    private static readonly Email Mail = new("a@example.com", "secret");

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

    public static async Task ABlockNamesItsPointAndReason()
    {
        var before = await Blocked("no", new Script { ["pre_model_call"] = Deny }.Control().RunModelAsync<int, int>(1, MustNotRun));
        Equal("Agent Control Specification blocked pre_model_call (no).", before.Message);
        var unbound = await Blocked("intervention_point_unknown", new Script().Control(Script.Manifest(without: "output")).RunAsync<int, int>(1, MustNotRun));
        Contains("add intervention_points.output", unbound.ToString());
    }

    public static async Task EachResultHasTheInputThatItsPolicySaw()
    {
        var script = new Script { ["input"] = Replace("", "2"), ["pre_model_call"] = Escalate, ["post_model_call"] = Replace("", "null") };
        var turn = await script.Control(resolver: Approve).WithLabels(new(["own"])).RunModelTurnAsync<int, int, int?>(1, 1, (request, _) => new(request));
        InterventionPointResult[] results = [turn.InputResult, turn.PreModelCallResult, turn.PostModelCallResult, turn.OutputResult];
        Equal((null, "Transform Escalate Transform Allow"), (turn.Value, string.Join(' ', results.Select(result => result.Verdict.Decision))));
        SameJson(JsonSerializer.Serialize(script.Snapshots), results.Select(result => result.PolicyInput!.Value.GetProperty("snapshot")));
        True(results.All(result => AgentControl.ActionIdentity(result.PolicyInput!.Value) == result.InputIdentity));
    }

    public static async Task ACallThatIsCancelledByItsActionReleasesNothing()
    {
        using var cancellation = new CancellationTokenSource();
        var control = new Script().Control(Script.Manifest(without: "output"), options: new() { UnboundPoints = UnboundPoints.Skip });
        await ThrowsAsync<OperationCanceledException>(control.RunAsync<int, int>(1, (value, _) =>
        {
            cancellation.Cancel();
            return new(value);
        }, cancellationToken: cancellation.Token).AsTask());
    }

    public static async Task ASnapshotWithNoJsonFormStopsOnlyAnEnforcingFlow()
    {
        Dictionary<string, object?> snapshot = new() { ["score"] = double.NaN };
        await Blocked("request_invalid", new Script().Control().RunAsync<int, int>(1, MustNotRun, snapshot));
        var run = await new Script().Control().RunAsync<int, int>(1, Echo, snapshot, EnforcementMode.EvaluateOnly);
        Equal(1, run.Value);
        Denied("request_invalid", run.OutputResult);
    }

    public static async Task AValueThatTheLibraryCannotReadIsDenied()
    {
        var twice = Json("""{"a":1,"a":2}""");
        await Blocked("request_invalid", new Script().Control().RunAsync<JsonElement, JsonElement>(twice, MustNotRun));
        Denied("request_invalid", (await new Script().Control().RunAsync<JsonElement, JsonElement>(twice, Echo, mode: EnforcementMode.EvaluateOnly)).InputResult);
    }

    public static void ATrackerLabelsASnapshotOutsideAFlow()
    {
        var tracker = new LabelTracker(["b"]);
        tracker.Record(new(new(Decision.Allow, ResultLabels: ["a"])));
        SameJson("""{"ifc":{"source_labels":["a","b","c"]}}""", tracker.Apply(new Dictionary<string, object?> { ["ifc"] = new { source_labels = new List<string> { "c" } } }));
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

    public static async Task ASessionReportsItsSummary()
    {
        var script = new Script();
        Equal(5, await script.Control().RunSessionAsync<string, int>("a", (session, _) =>
        {
            session.Summary = new { Turns = 2 };
            return new(5);
        }, metadata: new Dictionary<string, object?> { ["team"] = "t" }));
        await ThrowsAsync<IOException>(script.Control().RunSessionAsync<string, int>("b", (_, _) => throw new IOException()).AsTask());
        await script.Control().AgentShutdownAsync<object?>(null);
        SameJson("""[{"agent":"a","metadata":{"team":"t"}},{"summary":{"turns":2}},{"agent":"b"},{"summary":{}}]""", script.Snapshots);
        await Blocked("no", new Script { ["agent_startup"] = Deny }.Control().AgentStartupAsync("a"));
    }

    public static async Task TheEndOfASessionSeesTheSnapshotAsItIsThen()
    {
        var (script, snapshot) = (new Script(), new Dictionary<string, object?> { ["spent"] = 0 });
        await script.Control().RunSessionAsync<string, object?>("a", (_, _) => new(snapshot["spent"] = 5), snapshot: snapshot);
        SameJson("""{"spent":5,"summary":{}}""", script.Snapshots[1]);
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

    public static async Task AHostsOwnRuntimeIsEnforced()
    {
        static AgentControl Answering(InterventionPointResult result) => new(new HostsRuntime(_ => new(result)));
        Equal(2, (await Answering(new(new(Decision.Transform), Json("2"))).RunAsync<int, int>(1, Echo)).Value);
        await Blocked("transform_invalid", Answering(new(new(Decision.Transform))).RunAsync<int, int>(1, MustNotRun));
        await Blocked("odd", Answering(new(new((Decision)9, "odd"))).RunAsync<int, int>(1, MustNotRun));
        var input = Json("""{"intervention_point":"input"}""");
        Equal(1, (await Answering(new(new(Decision.Escalate), null, input, AgentControl.ActionIdentity(input))).RunAsync<int, int>(1, Echo, approvalResolver: Approve)).Value);
    }

    public static async Task AHostsOwnRuntimeDescribesNoManifest()
    {
        using var inner = new NativeAgentControlRuntime(Script.Manifest(without: "output"), policyDispatcher: new Script { ["input"] = Escalate });
        var control = new AgentControl(new HostsRuntime(request => inner.EvaluateInterventionPointAsync(request)));
        var ran = false;
        await Blocked("intervention_point_unknown", control.RunAsync<int, bool>(1, (_, _) => new(ran = true), approvalResolver: Approve));
        True(ran);
        var suspended = await Suspended(control.RunAsync<int, int>(1, MustNotRun, approvalResolver: Suspend));
        await Blocked("approval_action_mismatch", control.ResumeAsync(suspended.Record, ApprovalResolution.Allow(suspended.Result.ActionIdentity)));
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
