using System.Collections.Specialized;
using System.Numerics;
using System.Text;
using System.Xml;

internal static class EvaluationTests
{
    public static async Task ADecisionWithoutIoFinishesOnTheCallingThread()
    {
        using var control = AgentControl.FromPath(EmailManifest);
        var evaluation = control.RunToolAsync<Email, Email>("send_email", new("a@example.com", "hi"), Echo);
        True(evaluation.IsCompletedSuccessfully);
        Equal(Decision.Allow, (await evaluation).PreToolCallResult.Verdict.Decision);
    }

    public static async Task EachHelperAddsItsOwnMembers()
    {
        var script = new Script();
        var control = script.Control();
        Dictionary<string, object?> given = new() { ["x"] = 1 };
        await control.EvaluateInputAsync("i", given);
        await control.EvaluateOutputAsync("o");
        await control.EvaluatePreModelCallAsync("q");
        await control.EvaluatePostModelCallAsync("r");
        await control.EvaluatePreToolCallAsync("t", 1);
        await control.EvaluatePostToolCallAsync("t", 1, 2, "id");
        await control.EvaluateAgentStartupAsync("a", metadata: given);
        await control.EvaluateAgentShutdownAsync("s", "done");
        SameJson("""
            [{"x":1,"input":"i"},{"output":"o"},{"model_request":"q"},{"model_response":"r"},{"tool_call":{"name":"t","args":1}},
             {"tool_call":{"name":"t","args":1,"id":"id"},"tool_result":2},{"agent":"a","metadata":{"x":1}},{"summary":"s","reason":"done"}]
            """, script.Snapshots);
        SameJson("""{"x":1}""", given);
        await ThrowsAsync<ArgumentException>(control.RunToolAsync<int, int>("t", 1, MustNotRun, toolCallId: "").AsTask());
    }

    public static async Task ThePolicyInputIsWhatWasJudged()
    {
        List<string> input = ["before"];
        var result = await new Script().Control().EvaluateInputAsync(input);
        input[0] = "after";
        SameJson("""{"input":["before"]}""", result.PolicyInput!.Value.GetProperty("snapshot"));
        Equal(null, (result with { PolicyInput = null }).PolicyInput);
    }

    public static async Task AVerdictKeepsAllItsMembers()
    {
        var script = new Script
        {
            ["input"] = """
                {"decision":"transform","reason":"r","message":"m","transform":{"path":"$policy_target","value":[1]},
                 "evidence":{"artefact":"a","verification_pointers":{"K":"v"}},"result_labels":["l"]}
                """,
        };
        SameJson("""
            {"decision":4,"reason":"r","message":"m","transform":{"path":"$policy_target","value":[1]},
             "evidence":{"artefact":"a","verificationPointers":{"K":"v"}},"resultLabels":["l"],"warnings":null}
            """, (await script.Control().EvaluateInputAsync(0)).Verdict);
    }

    public static IEnumerable<Case> Converts() => new (object Value, string Json)[]
    {
        (new DateTimeOffset(2026, 1, 2, 3, 4, 5, TimeSpan.Zero), "\"2026-01-02T03:04:05+00:00\""),
        (Guid.Empty, "\"00000000-0000-0000-0000-000000000000\""),
        (1.50m, "1.5"),
        (DayOfWeek.Monday, "1"),
        (new HashSet<int> { 1 }, "[1]"),
        (new List<IEnumerable<int>> { new Queue<int>([1]), Enumerable.Range(2, 1).Where(number => number > 0) }, "[[1],[2]]"),
        (new byte[] { 1, 2 }, "\"AQI=\""),
        (("a", 1), """{"item1":"a","item2":1}"""),
        (ulong.MaxValue, "18446744073709551615"),
        (BigInteger.Pow(10, 30) + 1, "1000000000000000000000000000001"),
        (new Derived("s"), """{"secret":"s"}"""),
        ("😀\0", "\"😀\\u0000\""),
    }.Select(row => new Case(row.Value.GetType().Name, async () =>
        Equal(row.Json, (await new Script().Control().EvaluateInputAsync(row.Value)).PolicyInput!.Value.GetProperty("snapshot").GetProperty("input").GetRawText())));

    public static IEnumerable<Case> Refuses()
    {
        List<object> cycle = [];
        cycle.Add(cycle);
        List<object> lazyCycle = [];
        lazyCycle.Add(lazyCycle.Select(item => item));
        return new Dictionary<string, object>
        {
            ["a cycle"] = cycle,
            ["a cycle through a lazy sequence"] = lazyCycle,
            ["NaN"] = double.NaN,
            ["a lone surrogate"] = "MARKER\ud800",
            ["a lone surrogate in a name"] = new Dictionary<string, int> { ["MARKER\udc00"] = 1 },
            ["a lone surrogate in JSON"] = Json("\"MARKER\\ud800\""),
            ["a repeated name"] = Json("""{"a":1,"a":2}"""),
            ["private state"] = new Hidden("MARKER"),
            ["a derived type's members"] = new List<Base> { new Derived("MARKER") },
            ["members beside an interface's"] = new List<INamed> { new Named("MARKER") },
            ["names without their values"] = new NameValueCollection { ["to"] = "MARKER" },
            ["a tree of sequences"] = new Dictionary<string, Token> { ["to"] = new("MARKER") },
            ["XML"] = new XmlDocument().CreateTextNode("MARKER"),
            ["a format without its arguments"] = (FormattableString)$"{"MARKER"}",
            ["a stream"] = new MemoryStream(),
            ["a string builder"] = new StringBuilder("MARKER"),
            ["a task"] = Task.FromResult("MARKER"),
            ["a delegate"] = () => "MARKER",
            ["a getter that throws"] = new Broken("MARKER"),
        }.Select(row => new Case(row.Key, async () =>
        {
            var control = new Script().Control();
            Denied("request_invalid", await control.EvaluateInputAsync(row.Value));
            Omits("MARKER", (await Blocked("request_invalid", control.RunAsync<object, object>(row.Value, MustNotRun))).ToString());
            True(ReferenceEquals(row.Value, (await control.RunAsync<object, object>(row.Value, Echo, mode: EnforcementMode.EvaluateOnly)).Value));
            Equal(Decision.Allow, (await control.EvaluateInputAsync("next")).Verdict.Decision);
        }));
    }

    public static async Task AnUnknownModeIsAnError() =>
        await ThrowsAsync<ArgumentOutOfRangeException>(new Script().Control().RunAsync<int, int>(1, MustNotRun, mode: (EnforcementMode)7).AsTask());

    public static async Task ManifestsLoadFromEachSource()
    {
        var manifest = new
        {
            agent_control_specification_version = "0.3.1-beta",
            policies = new { p = new { type = "test", verdict = new { decision = "warn" } } },
            intervention_points = new { input = new { policy_target = "$.input", policy = new { id = "p" } } },
        };
        var saved = "\uFEFF" + JsonSerializer.Serialize(manifest) + "\r\n";
        using var folder = new Folder();
        AgentControl[] controls =
        [
            AgentControl.FromNative(manifest), AgentControl.FromNative(saved), AgentControl.FromNative(Encoding.UTF8.GetBytes(saved)),
            AgentControl.FromManifestChain([saved]), await AgentControl.FromPathAsync(folder.Write("é.json", saved)),
        ];
        foreach (var control in controls)
        {
            Equal(Decision.Warn, (await control.EvaluateInputAsync(1)).Verdict.Decision);
        }
    }

    public static async Task DisposingDeniesWaitingAndLaterEvaluations()
    {
        var answer = new TaskCompletionSource<JsonElement>();
        var control = AgentControl.FromNative(Annotated, new Annotator((_, _) => new(answer.Task)));
        var waiting = control.EvaluateInputAsync(1);
        control.Dispose();
        control.Dispose();
        answer.SetResult(Json("{}"));
        Denied("request_invalid", await waiting);
        Denied("request_invalid", await control.EvaluateInputAsync(1));
    }

    public static async Task ConcurrentAnnotatorsRunTogetherAndFailInOrder()
    {
        var manifest = File.ReadAllText(Path.Combine(Root, "tests", "golden", "together.yaml"));
        var (lastIsAsked, fails) = (new TaskCompletionSource(), false);
        var annotator = new Annotator(async (name, token) =>
        {
            if (name == "c")
            {
                lastIsAsked.SetResult();
            }
            await lastIsAsked.Task.WaitAsync(token);
            return fails && name != "a" ? throw new InvalidOperationException() : Json($"\"{name}\"");
        });
        using var control = AgentControl.FromNative(manifest, annotator, options: new() { ConcurrentAnnotators = true });
        Equal("abcd", (await control.EvaluateInputAsync(1)).Verdict.Reason);
        (lastIsAsked, fails) = (new TaskCompletionSource(), true);
        True((await control.EvaluateInputAsync(1)).Diagnostics[0].Message.StartsWith("annotator b:", StringComparison.Ordinal));
    }

    public static async Task CancellingReachesTheAnnotator()
    {
        var seen = new TaskCompletionSource<CancellationToken>();
        using var control = AgentControl.FromNative(Annotated, new Annotator((_, token) =>
        {
            seen.SetResult(token);
            return Never<JsonElement>();
        }));
        using var cancellation = new CancellationTokenSource();
        var evaluation = control.EvaluateInputAsync(1, cancellationToken: cancellation.Token).AsTask();
        var token = await seen.Task;
        await cancellation.CancelAsync();
        await ThrowsAsync<OperationCanceledException>(evaluation);
        True(token.IsCancellationRequested);
    }

    public static async Task CancellingInterruptsABundledAnnotator()
    {
        var asked = new TaskCompletionSource();
        using var server = new MockServer(_ =>
        {
            asked.TrySetResult();
            return null;
        });
        using var control = AgentControl.FromNative(Annotated.Replace("classifier", $"endpoint, url: '{server.Url}', timeout_ms: 600000"));
        using var cancellation = new CancellationTokenSource();
        var evaluation = control.EvaluateInputAsync("text", cancellationToken: cancellation.Token).AsTask();
        await asked.Task;
        await cancellation.CancelAsync();
        await ThrowsAsync<OperationCanceledException>(evaluation);
    }

    public static async Task ABlockingAnnotatorTimesOut()
    {
        var release = new TaskCompletionSource<JsonElement>();
        using var control = AgentControl.FromNative(Annotated, new Annotator((_, _) => new(release.Task.Result)), options: new() { AnnotatorTimeoutMs = 50 });
        Denied("annotation_timeout", await control.EvaluateInputAsync(1));
        release.SetResult(Json("{}"));
    }

    public static async Task AnAnnotatorCanReportItsOwnTimeout() => Denied("annotation_timeout", await AgentControl
        .FromNative(Annotated, new Annotator((_, _) => throw new IOException("runtime_error:annotation_timeout: slow"))).EvaluateInputAsync(1));

    public static void ValidationReportsInsteadOfThrowing()
    {
        var manifest = File.ReadAllText(EmailManifest);
        True(ArtifactValidator.Validate(manifest, new Dictionary<string, string> { ["a.rego"] = File.ReadAllText(Path.Combine(Example, "policy", "email.rego")) }).Valid);
        var rego = ArtifactValidator.Validate(manifest, new Dictionary<string, string> { ["a.rego"] = "package a\nx := := 1" });
        True(!rego.Valid);
        Equal(("rego", "rego_parse_error", "a.rego", (int?)2), (rego.Diagnostics[0].Component, rego.Diagnostics[0].Code, rego.Diagnostics[0].Source, rego.Diagnostics[0].Line));
        var typo = ArtifactValidator.Validate(manifest, new Dictionary<string, string>
        {
            ["a.rego"] = """
                package email
                before := {"decision": "deny"} if input.polcy_target
                after := {"decision": "allow"}
                """,
        });
        True(typo.Valid && typo.Warnings.Count > 0);
        Equal("manifest_parse_error", ArtifactValidator.Validate("a: [").Diagnostics[0].Code);
    }

    public static void ReferenceCodesNameTheWrongModule()
    {
        var manifest = File.ReadAllText(Path.Combine(Example, "manifest.yaml"));
        string Code(string source) => ArtifactValidator.Validate(manifest, new Dictionary<string, string> { ["a.rego"] = source }).Diagnostics[0].Code;
        Equal("rego_encoding_error", Code("package a # \ud800"));
        Equal("rego_input_invalid", Code(null!));
        True(ArtifactValidator.Validate(manifest, new Dictionary<string, string> { ["é.rego"] = "package a\nx := \"\\\\ 😀\"" }).Valid);
    }

    public static void ReferenceMembersExist()
    {
        Equal("other", new UnsupportedFrameworkAdapter<int>("other").FrameworkName);
        Equal(0, PolicyLabelMap.Empty.PolicyIds.Count);
        Equal(PolicyLabelMap.Empty, PolicyLabelMap.FromJson("{"));
        var labels = PolicyLabelMap.FromJson("""{"input":{"policy_id":"p","annotators":["b","a"]},"output":3}""");
        Equal(("p", "a,b"), (labels.PolicyIds.Single().Value, string.Join(',', labels.Annotators["input"])));
    }

    private interface INamed
    {
        string Name { get; }
    }

    private sealed record Named(string Secret) : INamed
    {
        string INamed.Name => "";
    }

    /// <summary>Has the shape of Newtonsoft's JToken.</summary>
    private sealed class Token(string value) : List<Token>
    {
        public string Value => value;
    }

    private record Base;

    private sealed record Derived(string Secret) : Base;

    private sealed class Hidden(string secret)
    {
        public override string ToString() => secret;
    }

    private sealed class Broken(string secret)
    {
        public string Text => throw new FormatException(secret);
    }
}
