internal static class HttpTests
{
    private const string Allowed = """{"verdict":{"decision":"allow"}}""";

    public static async Task TheServerGivesTheLibrarysAnswers()
    {
        using var server = await Server.StartAsync(EmailManifest, "a-token-for-this-test");
        using var client = new HttpRuntimeClient(server.Url, "a-token-for-this-test");
        var sink = new InMemoryTelemetrySink();
        var remote = new AgentControl(client, Suspend, sink);
        using var local = AgentControl.FromPath(EmailManifest);

        Email mail = new("a@example.com", "TRACK-1");
        var run = await remote.RunToolAsync<Email, Email>("send_email", mail, Echo);
        Equal("[redacted]", run.Value.Body);
        Equal((await local.EvaluatePreToolCallAsync("send_email", mail)).ActionIdentity, run.PreToolCallResult.ActionIdentity);
        Equal("email", sink.Events[0].PolicyId);

        mail = new("all@example.com", "hi");
        var suspended = await Suspended(remote.RunToolAsync<Email, Email>("send_email", mail, MustNotRun));
        Equal(mail, await local.ResumeAsync<Email, Email>(suspended.Record, ApprovalResolution.Allow(suspended.Result.ActionIdentity), Echo));

        using var stranger = new HttpRuntimeClient(server.Url, "another");
        await Blocked("policy_invocation_failed", new AgentControl(stranger).RunToolAsync<Email, Email>("send_email", mail, MustNotRun));
    }

    public static IEnumerable<Case> Denies() => new (string Name, (string, string)? Answer)[]
    {
        ("an error status", ("500 Oops", Allowed)),
        ("a redirect", ("307 Moved\r\nLocation: /elsewhere", Allowed)),
        ("a page", ("200 OK", "<html>")),
        ("no verdict", ("200 OK", "{}")),
        ("an unknown decision", ("200 OK", """{"verdict":{"decision":"Allow"}}""")),
        ("a cut answer", ("200 OK", Allowed[..^1])),
        ("text after the answer", ("200 OK", Allowed + "x")),
        ("a step", ("200 OK", """{"need":"io","id":1}""")),
        ("silence", null),
    }.Select(row => new Case(row.Name, async () =>
    {
        using var server = new MockServer(head => head.Contains("/elsewhere") ? ("200 OK", Allowed) : row.Answer);
        using var client = new HttpRuntimeClient(server.Url, timeout: TimeSpan.FromSeconds(row.Answer is null ? 0.1 : 60));
        var control = new AgentControl(client);
        Denied("policy_invocation_failed", await control.EvaluateInputAsync(1));
        await Blocked("policy_invocation_failed", control.RunAsync<int, int>(1, MustNotRun));
    }));

    public static async Task A503IsExplainedAsOverload()
    {
        using var server = new MockServer(_ => ("503 Busy", "{}"));
        using var client = new HttpRuntimeClient(server.Url);
        Equal(true, (await new AgentControl(client).EvaluateInputAsync(1)).Diagnostics[0].Message.Contains("overloaded", StringComparison.Ordinal));
    }

    public static void BadSettingsAreRefusedAtOnce()
    {
        Throws<ArgumentException>(() => new HttpRuntimeClient("policy.invalid:80").Dispose());
        Throws<ArgumentException>(() => new HttpRuntimeClient("http://policy.invalid", "a\r\nX: 1").Dispose());
    }
}
