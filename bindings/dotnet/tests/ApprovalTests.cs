internal static class ApprovalTests
{
    public static async Task AnApprovedActionRuns() => Equal(1, (await Call(Escalating(resolver: Approve), Echo)).Value);

    public static async Task TheCallsResolverWins() => await Blocked(
        "ask", Escalating(resolver: Approve).RunToolAsync<int, int>("t", 1, MustNotRun, approvalResolver: (_, _, _) => new(ApprovalResolution.Deny())));

    public static IEnumerable<Case> Blocks() => new (string Name, string Reason, string Section, ApprovalResolver? Resolver)[]
    {
        ("no resolver", "ask", "", null),
        ("no resolver for a section", "approval_resolver_missing", "approval: {default_resolver: desk}", null),
        ("another identity", "approval_action_mismatch", "", (_, _, _) => new(ApprovalResolution.Allow("sha256:00"))),
        ("no identity", "approval_action_mismatch", "", (_, _, _) => new(ApprovalResolution.Suspend())),
        ("a null answer", "approval_resolver_failed", "", (_, _, _) => default),
        ("an unknown outcome", "approval_resolver_failed", "", (_, result, _) => new(new ApprovalResolution((ApprovalOutcome)9, null, result.ActionIdentity))),
    }.Select(row => new Case(row.Name, () => Blocked(row.Reason, Call(Escalating(row.Section, row.Resolver), MustNotRun))));

    public static async Task AFailingResolverIsTheCause()
    {
        var blocked = await Blocked("approval_resolver_failed", Call(Escalating(resolver: (_, _, _) => throw new IOException()), MustNotRun));
        True(blocked is { InnerException: IOException, Result: { PolicyInput: not null, ActionIdentity: not null } });
        await ThrowsAsync<OperationCanceledException>(Call(Escalating(resolver: (_, _, _) => throw new OperationCanceledException()), MustNotRun).AsTask());
    }

    public static async Task TheManifestPicksANamedResolver()
    {
        AgentControlOptions options = new() { ApprovalResolvers = new Dictionary<string, ApprovalResolver> { ["other"] = Suspend, ["desk"] = Approve } };
        Equal(1, (await Call(Escalating("approval: {default_resolver: desk}", options: options), Echo)).Value);
    }

    public static async Task ATimeoutFollowsTheManifestButAllowsOnlyIfTheHostAgrees()
    {
        static ValueTask<ToolRunResult<int>> Late(string action, bool hostAllows = false) => Call(
            Escalating($"approval: {{timeout_seconds: 1, on_timeout: {action}}}", (_, _, _) => Never<ApprovalResolution>(), new() { AllowOnApprovalTimeout = hostAllows }), Echo);
        await Task.WhenAll(
            Blocked("approval_resolver_failed", Late("deny", hostAllows: true)),
            Blocked("approval_resolver_failed", Late("allow")),
            Suspended(Late("suspend")),
            Late("allow", hostAllows: true).AsTask());
    }

    public static async Task ArgumentsThatChangeWhilePendingBlock()
    {
        List<int> args = [1];
        await Blocked("approval_action_mismatch", Escalating().RunToolAsync<List<int>, List<int>>("t", args, MustNotRun, approvalResolver: (point, result, token) =>
        {
            args.Add(2);
            return Approve(point, result, token);
        }));
    }

    public static async Task ARecordResumesInAnotherProcess()
    {
        using var control = AgentControl.FromPath(EmailManifest, approvalResolver: Suspend);
        var suspended = await Suspended(control.RunToolAsync<Email, Email>("send_email", new("all@example.com", "hi"), MustNotRun));
        Equal(7, suspended.Handle!.Value.GetInt32());
        using var folder = new Folder();
        Equal("all@example.com\n", await StartChild(nameof(Children.Resume), folder.Write("record.json", suspended.Record), suspended.Result.ActionIdentity!).Finish());
    }

    public static async Task ARecordApprovesNothingElse()
    {
        var control = Escalating(resolver: Suspend);
        var suspended = await Suspended(control.RunToolAsync<string, string>("t", "small", MustNotRun));
        var approval = ApprovalResolution.Allow(suspended.Result.ActionIdentity);
        await Blocked("approval_action_mismatch", control.ResumeAsync<string, string>(suspended.Record.Replace("small", "large"), approval, MustNotRun));
        await Blocked("approval_action_mismatch", Escalating("metadata: {v: 2}").ResumeAsync<string, string>(suspended.Record, approval, MustNotRun));
        await Blocked("approval_action_mismatch", control.ResumeAsync<int, int>(suspended.Record, approval, MustNotRun));
        await Blocked("ask", control.ResumeAsync<string, string>(suspended.Record, ApprovalResolution.Deny(), MustNotRun));
        Omits("MARKER", (await ThrowsAsync<ArgumentException>(control.ResumeAsync("[nMARKER]", approval).AsTask())).ToString());
        Equal("small", (await control.ResumeAsync(suspended.Record, approval)).Subject.GetString());
    }

    public static async Task ResumingAddsNoMemberOfItsOwn()
    {
        var control = Escalating(resolver: Suspend);
        var suspended = await Suspended(control.RunToolAsync<object, object>("t", new { Path = "a" }, MustNotRun));
        await Blocked("approval_action_mismatch", control.ResumeAsync<Removal, Removal>(suspended.Record, ApprovalResolution.Allow(suspended.Result.ActionIdentity), MustNotRun));
    }

    public static async Task ACancelledCallRunsNothingEvenWithoutAnEvaluation()
    {
        var control = Escalating(resolver: Suspend);
        var suspended = await Suspended(Call(control, MustNotRun));
        var approval = ApprovalResolution.Allow(suspended.Result.ActionIdentity);
        await ThrowsAsync<OperationCanceledException>(control.ResumeAsync<int, int>(suspended.Record, approval, MustNotRun, cancellationToken: new(true)).AsTask());
        var skipping = new Script().Control(Script.Manifest(without: "input"), options: new() { UnboundPoints = UnboundPoints.Skip });
        await ThrowsAsync<OperationCanceledException>(skipping.RunAsync<int, int>(1, MustNotRun, cancellationToken: new(true)).AsTask());
    }

    public static async Task ResumingJudgesTheResult()
    {
        var control = new Script { ["pre_tool_call"] = Escalate, ["post_tool_call"] = Deny }.Control(resolver: Suspend);
        var suspended = await Suspended(Call(control, MustNotRun));
        await Blocked("no", control.ResumeAsync<int, int>(suspended.Record, ApprovalResolution.Allow(suspended.Result.ActionIdentity), Echo));
    }

    public static async Task ResumingAfterAPostPointRunsNothing()
    {
        var control = new Script { ["post_tool_call"] = Escalate }.Control(resolver: Suspend);
        var suspended = await Suspended(Call(control, (_, _) => new(5)));
        Equal(5, await control.ResumeAsync<int, int>(suspended.Record, ApprovalResolution.Allow(suspended.Result.ActionIdentity), MustNotRun));
    }

    public static async Task ResumingATurnStillJudgesItsOutput()
    {
        var control = new Script { ["post_model_call"] = Escalate, ["output"] = Deny }.Control(resolver: Suspend);
        var suspended = await Suspended(control.RunModelTurnAsync<int, int, int>(1, 1, Echo));
        await Blocked("no", control.ResumeAsync<int, int>(suspended.Record, ApprovalResolution.Allow(suspended.Result.ActionIdentity), MustNotRun));
    }

    public static async Task ResumingATurnJudgesTheSelectedOutput()
    {
        var control = new Script { ["pre_model_call"] = Escalate, ["output"] = Replace("", "\"x\"") }.Control(resolver: Suspend);
        var suspended = await Suspended(control.RunModelTurnAsync<int, Email, Email>(1, new("a", "secret"), MustNotRun, mail => mail.Body));
        Equal(new("a", "x"), await control.ResumeAsync<Email, Email>(suspended.Record, ApprovalResolution.Allow(suspended.Result.ActionIdentity), Echo, mail => mail.Body));
    }

    private static AgentControl Escalating(string section = "", ApprovalResolver? resolver = null, AgentControlOptions? options = null) =>
        new Script { ["pre_tool_call"] = Escalate }.Control(Script.Manifest(section), resolver, options);

    private static ValueTask<ToolRunResult<int>> Call(AgentControl control, Func<int, CancellationToken, ValueTask<int>> execute) => control.RunToolAsync("t", 1, execute);

    private sealed record Removal(string Path, bool Recursive = true);
}
