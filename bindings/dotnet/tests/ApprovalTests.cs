internal static class ApprovalTests
{
    public static async Task TheCallsResolverWins() => await Blocked(
        "ask", Escalating(resolver: Approve).RunToolAsync<int, int>("t", 1, MustNotRun, approvalResolver: (_, _, _) => new(ApprovalResolution.Deny())));

    public static async Task ANullAnswerBlocks() => await Blocked("approval_resolver_failed", Call(Escalating(resolver: (_, _, _) => default), MustNotRun));

    public static async Task AResolverThatIgnoresItsTokenTimesOut() => await Blocked(
        "approval_resolver_failed", Call(Escalating("approval: {timeout_seconds: 1}", (_, _, _) => Never<ApprovalResolution>()), MustNotRun));

    public static async Task AFailingResolverIsTheCause()
    {
        var blocked = await Blocked("approval_resolver_failed", Call(Escalating(resolver: (_, _, _) => throw new IOException()), MustNotRun));
        True(blocked is { InnerException: IOException, Result: { PolicyInput: not null, ActionIdentity: not null } });
        await ThrowsAsync<OperationCanceledException>(Call(Escalating(resolver: (_, _, _) => throw new OperationCanceledException()), MustNotRun).AsTask());
    }

    public static async Task ARecordResumesInAnotherProcess()
    {
        using var control = AgentControl.FromPath(EmailManifest, approvalResolver: Suspend);
        var suspended = await Suspended(control.RunToolAsync<Email, Email>("send_email", new("all@example.com", "hi"), MustNotRun));
        Equal(7, suspended.Handle!.Value.GetInt32());
        using var folder = new Folder();
        Equal("all@example.com\n", await StartChild(nameof(Children.Resume), folder.Write("record.json", suspended.Record), suspended.Result.ActionIdentity!).Finish());
    }

    public static async Task ARecordGivesOnlyTheApprovedValue()
    {
        var control = Escalating(resolver: Suspend);
        var suspended = await Suspended(control.RunToolAsync<string, string>("t", "small", MustNotRun));
        var approval = ApprovalResolution.Allow(suspended.Result.ActionIdentity);
        await Blocked("approval_action_mismatch", control.ResumeAsync<int, int>(suspended.Record, approval, MustNotRun));
        await Blocked("ask", control.ResumeAsync(suspended.Record, ApprovalResolution.Deny()));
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

    public static async Task ResumingATurnJudgesTheSelectedOutput()
    {
        var control = new Script { ["pre_model_call"] = Escalate, ["output"] = Replace("", "\"x\"") }.Control(resolver: Suspend);
        var suspended = await Suspended(control.RunModelTurnAsync<int, Email, Email>(1, new("a", "secret"), MustNotRun, mail => mail.Body));
        Equal(new("a", "x"), await control.ResumeAsync<Email, Email>(suspended.Record, ApprovalResolution.Allow(suspended.Result.ActionIdentity), Echo, mail => mail.Body));
    }

    public static async Task ATurnThatWasSuspendedAtOutputGivesItsResponse()
    {
        var control = new Script { ["output"] = Escalate }.Control(resolver: Suspend);
        var suspended = await Suspended(control.RunModelTurnAsync<int, Email, Email>(1, new("a", "text"), Echo, mail => mail.Body));
        Equal(new("a", "text"), await control.ResumeAsync<Email, Email>(suspended.Record, ApprovalResolution.Allow(suspended.Result.ActionIdentity), MustNotRun, mail => mail.Body));
    }

    public static async Task ATurnThatWasSuspendedAtInputBuildsItsRequest()
    {
        var script = new Script { ["input"] = Escalate };
        var control = script.Control(resolver: Suspend);
        var suspended = await Suspended(control.RunModelTurnAsync<string, Email, Email>("hi", new("a", "hi"), MustNotRun));
        var approval = ApprovalResolution.Allow(suspended.Result.ActionIdentity);
        Equal(new("b", "hi"), await control.ResumeAsync<string, Email, Email>(suspended.Record, approval, input => new("b", input), Echo));
        SameJson("""{"input":"hi","model_request":{"to":"b","body":"hi"}}""", script.Snapshots[1]);
    }

    public static async Task AStreamedRequestIsApprovedAlone()
    {
        var control = new Script { ["pre_model_call"] = Escalate }.Control(resolver: Suspend);
        var suspended = await Suspended(control.RunModelStreamAsync(new { Stream = true }, (_, _) => new ValueTask<byte[]>([])));
        var resumed = await control.ResumeAsync(suspended.Record, ApprovalResolution.Allow(suspended.Result.ActionIdentity));
        Equal(InterventionPoint.PreModelCall, resumed.InterventionPoint);
        SameJson("""[{"stream":true},{"model_request":{"stream":true}}]""", new[] { resumed.Subject, resumed.Snapshot });
    }

    private static AgentControl Escalating(string section = "", ApprovalResolver? resolver = null) =>
        new Script { ["pre_tool_call"] = Escalate }.Control(Script.Manifest(section), resolver);

    private static ValueTask<ToolRunResult<int>> Call(AgentControl control, Func<int, CancellationToken, ValueTask<int>> execute) => control.RunToolAsync("t", 1, execute);

    private sealed record Removal(string Path, bool Recursive = true);
}
