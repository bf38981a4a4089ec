/// <summary>More waiting evaluations than the system allows threads. Each runs in a limited process.</summary>
internal static class Waiting
{
    private const int Many = 1000, Long = 120_000;

    private static readonly JsonElement Nothing = Json("{}");

    public static async Task BundledAnnotatorsAllWaitAtOnce()
    {
        using var server = new MockServer(_ => null);
        using var control = Bundled(server);
        var pending = Begin(Many, control);
        while (server.Bodies.Count < Many)
        {
            True(!pending.Any(each => each.IsCompleted), "every evaluation is waiting");
            await Task.Delay(20);
        }
        control.Dispose();
        Equal(Many, (await Task.WhenAll(pending)).Count(result => result.Verdict.Decision == Decision.Deny));
    }

    // Sixteen rounds of 250 ms are well over the timeout.
    public static Task TimeInTheQueueIsNotBlamedOnTheAnnotator() => AllAllowed(Begin(Many, Blocking(() => Thread.Sleep(250), timeoutMs: 2500)));

    public static async Task AHungAnnotatorStopsNoOther()
    {
        var stuck = Begin(Many, Blocking(Hang));
        await AllAllowed(Begin(Many, Blocking(() => { })));
        True(!stuck.Any(each => each.IsCompleted));
    }

    public static async Task AQueueBehindHungCallsDeniesAndSaysWhy()
    {
        var results = await Task.WhenAll(Begin(Many, Blocking(Hang, timeoutMs: 1000)));
        Array.ForEach(results[..64], result => Denied("annotation_timeout", result));
        Array.ForEach(results[64..], result => Denied("resource_limit_exceeded", result));
        Contains("none of 64 earlier calls returned", results[^1].Diagnostics[0].Message);
    }

    public static Task AnnotatorsThatEvaluateDoNotDeadlock()
    {
        var inner = Blocking(() => { });
        var outer = Enumerable.Range(0, 200).Select(_ => Blocking(() => AllAllowed(Begin(1, inner)).Wait()));
        return AllAllowed([.. outer.SelectMany(control => Begin(5, control))]);
    }

    public static async Task ACancelledEvaluationLeavesTheQueue()
    {
        using var release = new ManualResetEventSlim();
        using var cancel = new CancellationTokenSource();
        var calls = 0;
        var control = Blocking(() =>
        {
            Interlocked.Increment(ref calls);
            release.Wait();
        });
        var ahead = Begin(200, control);
        var cancelled = control.EvaluateInputAsync(1, cancellationToken: cancel.Token).AsTask();
        var behind = Begin(200, control);
        await cancel.CancelAsync();
        await ThrowsAsync<OperationCanceledException>(cancelled);
        release.Set();
        await AllAllowed([.. ahead, .. behind]);
        Equal(400, calls);
    }

    public static async Task AnApproverWhoWasNeverAskedHasNotTimedOut()
    {
        const string manifest = """
            agent_control_specification_version: 0.3.1-beta
            approval: {timeout_seconds: 1, on_timeout: allow}
            policies: {ask: {type: test, verdict: {decision: escalate}}, pass: {type: test, verdict: {decision: allow}}}
            intervention_points: {input: {policy_target: $.input, policy: {id: ask}}, output: {policy_target: $.output, policy: {id: pass}}}
            """;
        using var control = AgentControl.FromNative(
            manifest,
            approvalResolver: (_, _, _) => new(Never<ApprovalResolution>().AsTask().Result),
            options: new() { AllowOnApprovalTimeout = true });
        var asked = Enumerable.Range(0, 65).Select(_ => control.RunAsync<int, int>(1, Echo).AsTask()).ToArray();
        await Task.WhenAll(asked[..64]);
        Denied("resource_limit_exceeded", (await ThrowsAsync<AgentControlBlockedException>(asked[64])).Result);
    }

    public static async Task WithNoThreadLeftEverythingDeniesAndThenRecovers()
    {
        using var server = new MockServer(_ => ("200 OK", "{}"));
        AgentControl[] controls = [Bundled(server), Blocking(() => { })];
        using var release = new ManualResetEventSlim();
        var threads = new List<Thread>();
        Throws<OutOfMemoryException>(() =>
        {
            while (threads.Count < 2000)
            {
                var thread = new Thread(() => release.Wait());
                thread.Start();
                threads.Add(thread);
            }
        });
        var refused = controls.SelectMany(control => Begin(1, control)).ToList();
        release.Set();
        threads.ForEach(thread => thread.Join());
        foreach (var result in await Task.WhenAll(refused))
        {
            Denied("resource_limit_exceeded", result);
            Contains("the system refused to start one", result.Diagnostics[0].Message);
        }
        await AllAllowed([.. controls.SelectMany(control => Begin(1, control))]);
    }

    private static void Hang() => Thread.Sleep(Timeout.Infinite);

    private static AgentControl Bundled(MockServer server) =>
        AgentControl.FromNative(Annotated.Replace("classifier", $"endpoint, url: '{server.Url}', timeout_ms: {Long}"));

    private static AgentControl Blocking(Action block, int timeoutMs = Long) => AgentControl.FromNative(
        Annotated,
        new Annotator((_, _) =>
        {
            block();
            return new(Nothing);
        }),
        options: new() { AnnotatorTimeoutMs = timeoutMs });

    private static Task<InterventionPointResult>[] Begin(int count, AgentControl control) =>
        [.. Enumerable.Range(0, count).Select(_ => control.EvaluateInputAsync("text").AsTask())];

    private static async Task AllAllowed(Task<InterventionPointResult>[] pending) =>
        Array.ForEach(await Task.WhenAll(pending), result => True(result.Verdict.Decision == Decision.Allow, $"{result.Verdict.Reason}"));
}
