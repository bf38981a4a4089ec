using System.Diagnostics;
using System.Runtime.InteropServices;

/// <summary>What tests run in a process of its own.</summary>
internal static class Children
{
    public const int SigHup = 1, SigInt = 2, SigTerm = 15;

    private const int LinuxSigChld = 17;

    // It keeps a call in Go for a while, on a growing goroutine stack, and feeds Go's collector.
    private const string BusyRego = """
        package busy
        verdict := {"decision": "allow"} if count([p | walk(input.snapshot, [p, _]); some _ in numbers.range(1, 5)]) > 0
        """;

    private const string BusyManifest = """
        agent_control_specification_version: 0.3.1-beta
        policies: {p: {type: rego, query: data.busy.verdict}}
        intervention_points: {input: {policy_target: $.input, policy: {id: p}}}
        """;

    private static readonly TimeSpan StormLength = TimeSpan.FromSeconds(1.5);
    private static readonly JsonElement Nested = Nest(50);

    [DllImport("libc", EntryPoint = "kill")]
    public static extern int Kill(int process, int signal);

    public static Task Collections() => UnderCollections(Busy());

    public static async Task LoadingDuringCollections()
    {
        Spin();
        RepeatInBackground(() =>
        {
            GC.Collect();
            Thread.Sleep(1);
        });
        Equal(Decision.Allow, (await Busy().EvaluateInputAsync(1)).Verdict.Decision);
    }

    public static Task ASecondGoLibrary()
    {
        var first = Busy();
        using var folder = new Folder();
        var library = Directory.GetFiles(AppContext.BaseDirectory).Single(file => Path.GetFileName(file) is "libacs.so" or "libacs.dylib" or "acs.dll");
        var copy = Path.Combine(folder.Path, "second" + Path.GetExtension(library));
        File.Copy(library, copy);
        NativeLibrary.Load(copy);
        // Loading it brought the fault back, and making a runtime repairs it.
        Busy().Dispose();
        return UnderCollections(first);
    }

    public static async Task ChildProcesses()
    {
        await Storm(Busy(), () =>
        {
            using var child = Process.Start("true");
            child.WaitForExit();
        });
        RequireAlternateStack(LinuxSigChld);
    }

    public static async Task SignalStorm()
    {
        var control = Busy();
        var handled = 0;
        void Handle(PosixSignalContext context) => context.Cancel = Interlocked.Increment(ref handled) > 0;
        // They are never disposed, because a signal may still be on its way.
        GCHandle.Alloc(new[] { PosixSignalRegistration.Create(PosixSignal.SIGTERM, Handle), PosixSignalRegistration.Create(PosixSignal.SIGHUP, Handle) });
        await Storm(control, () =>
        {
            Equal(0, Kill(Environment.ProcessId, SigTerm) | Kill(Environment.ProcessId, SigHup));
            Thread.Sleep(1);
        });
        True(handled > 0);
        RequireAlternateStack(SigHup);
        RequireAlternateStack(SigTerm);
    }

    public static async Task NullReferences()
    {
        static int Length(string? text) => text!.Length;
        using var control = AgentControl.FromNative(Annotated, new Annotator((_, _) => new(Json($"{Length(null)}"))));
        Throws<NullReferenceException>(() => Length(null));
        Denied("annotation_failed", await control.EvaluateInputAsync(1));
    }

    public static async Task ThrowingCallbacks()
    {
        var result = await AgentControl.FromNative(Annotated, new Annotator((_, _) => throw new IOException("MARKER"))).EvaluateInputAsync(1);
        Denied("annotation_failed", result);
        Contains("IOException", result.Diagnostics[0].Message);
        Omits("MARKER", result.Diagnostics[0].Message);
        Denied("annotation_failed", await AgentControl.FromNative(Annotated, new Annotator((_, _) => default)).EvaluateInputAsync(1));
        Denied("annotation_failed", await AgentControl.FromNative(Annotated, new Annotator((_, _) => throw new OperationCanceledException())).EvaluateInputAsync(1));
        Denied("policy_invocation_failed", await AgentControl.FromNative(Script.Manifest(), policyDispatcher: new Policy(_ => throw new IOException())).EvaluateInputAsync(1));
    }

    public static async Task DeepInput()
    {
        var control = Busy();
        foreach (var depth in (int[])[100, 5_000])
        {
            Denied("resource_limit_exceeded", await control.EvaluateInputAsync(Nest(depth)));
            Denied("resource_limit_exceeded", await control.EvaluateInterventionPointAsync(InterventionPoint.Input, Nest(depth)));
        }
        Denied("request_invalid", await control.EvaluateInputAsync(Enumerable.Range(0, 100_000).Aggregate(new object(), (inner, _) => new[] { inner })));
        Contains("manifest_invalid", Throws<InvalidOperationException>(() => AgentControl.FromNative(new string('[', 100_000))).Message);
    }

    public static async Task AnnotatorsThatNeedThePool()
    {
        const int count = 1000;
        True(ThreadPool.SetMaxThreads(Environment.ProcessorCount, Environment.ProcessorCount));
        var (arrived, everyone) = (0, new TaskCompletionSource());
        using var control = AgentControl.FromNative(Annotated, new Annotator(async (_, token) =>
        {
            if (Interlocked.Increment(ref arrived) == count)
            {
                everyone.SetResult();
            }
            await everyone.Task;
            return await Task.Run(() => Json("{}"), token);
        }));
        var results = await Task.WhenAll(Enumerable.Range(0, count).Select(input => control.EvaluateInputAsync(input).AsTask()));
        True(results.All(result => result.Verdict.Decision == Decision.Allow));
    }

    public static async Task ResumingOnOtherThreads()
    {
        using var control = AgentControl.FromNative(Annotated, new Annotator((_, _) =>
        {
            var answer = new TaskCompletionSource<JsonElement>();
            new Thread(() =>
            {
                Thread.Sleep(1);
                answer.SetResult(Json("{}"));
                GC.Collect();
            }).Start();
            return new(answer.Task);
        }));
        for (var round = 0; round < 50; round++)
        {
            Equal(Decision.Allow, (await control.EvaluateInputAsync(round)).Verdict.Decision);
        }
    }

    public static async Task ExitWhileAnAnnotatorHangs()
    {
        var hanging = new Annotator((_, _) => new(Never<JsonElement>().AsTask().Result));
        var pending = AgentControl.FromNative(Annotated, hanging, options: new() { AnnotatorTimeoutMs = 3_600_000 }).EvaluateInputAsync(1).AsTask();
        Denied("annotation_timeout", await AgentControl.FromNative(Annotated, hanging, options: new() { AnnotatorTimeoutMs = 50 }).EvaluateInputAsync(1));
        True(!pending.IsCompleted);
    }

    public static async Task VariablesSetAfterLoad()
    {
        var heard = "";
        using var server = new MockServer(head =>
        {
            heard = head;
            return ("200 OK", "{}");
        });
        using var control = AgentControl.FromNative(Annotated.Replace("classifier", $"endpoint, url: '{server.Url}', api_key_env: LIBACS_TEST_KEY, timeout_ms: 60000"));
        foreach (var key in (string[])["first", "second"])
        {
            Environment.SetEnvironmentVariable("LIBACS_TEST_KEY", key);
            Equal(Decision.Allow, (await control.EvaluateInputAsync("text")).Verdict.Decision);
            Contains($"Bearer {key}", heard);
        }
        Environment.SetEnvironmentVariable("ACS_OPA_TIMEOUT_MS", "20");
        var result = await AgentControl.FromNative(Script.Manifest(), policyDispatcher: new Policy(_ => Never<JsonElement>())).EvaluateInputAsync(1);
        Denied("policy_invocation_failed", result);
        Contains("20", result.Diagnostics[0].Message);
    }

    public static async Task UntilCancelKey()
    {
        var control = Busy();
        using var pressed = new CancellationTokenSource();
        Console.CancelKeyPress += (_, key) =>
        {
            key.Cancel = true;
            pressed.Cancel();
        };
        await ThrowsAsync<OperationCanceledException>(DecideUntil(control, pressed.Token));
    }

    public static Task Forever() => DecideUntil(Busy(), CancellationToken.None);

    public static async Task LogsToStandardOutput()
    {
        using var control = new Script().Control(sink: new JsonStdoutTelemetrySink());
        for (var round = 0; round < 300; round++)
        {
            Equal(Decision.Allow, (await control.EvaluateInputAsync(round)).Verdict.Decision);
        }
    }

    public static async Task Resume(string recordPath, string identity)
    {
        using var control = AgentControl.FromPath(EmailManifest);
        Console.WriteLine(await control.ResumeAsync<Email, string>(File.ReadAllText(recordPath), ApprovalResolution.Allow(identity), (mail, _) => new(mail.To)));
    }

    public static async Task WithoutLibrary(string url)
    {
        Contains("HttpRuntimeClient", Throws<InvalidOperationException>(() => Busy()).Message);
        await RemoteTests.EveryFlowWorksAgainst(url);
    }

    [DllImport("libc", EntryPoint = "sigaction")]
    private static extern int SigAction(int signal, nint action, [Out] int[] previous);

    /// <summary>A handler on a goroutine's stack does harm only when that stack is nearly full, which a short storm can miss.</summary>
    private static void RequireAlternateStack(int signal)
    {
        if (OperatingSystem.IsLinux())
        {
            const int flagsIndex = 34, onStack = 0x0800_0000;
            var action = new int[38];
            Equal(0, SigAction(signal, 0, action));
            True((action[flagsIndex] & onStack) != 0, $"the handler of signal {signal} has SA_ONSTACK");
        }
    }

    private static AgentControl Busy() =>
        AgentControl.FromNative(BusyManifest, options: new() { PolicyTimeoutMs = 120_000, Modules = new Dictionary<string, string> { ["busy.rego"] = BusyRego } });

    private static JsonElement Nest(int depth) => Json(string.Concat(Enumerable.Repeat("""{"a":""", depth)) + "1" + new string('}', depth));

    private static async Task DecideUntil(AgentControl control, CancellationToken token)
    {
        Console.WriteLine("ready");
        while (true)
        {
            Equal(Decision.Allow, (await control.EvaluateInputAsync(Nested, cancellationToken: token)).Verdict.Decision);
        }
    }

    private static void RepeatInBackground(Action action)
    {
        var thread = new Thread(() =>
        {
            while (true)
            {
                action();
            }
        });
        thread.IsBackground = true;
        thread.Start();
    }

    // The collector signals only threads that are running managed code.
    private static void Spin() => RepeatInBackground(() => _ = Enumerable.Range(0, 1000).Max(number => new byte[number % 64].Length));

    private static Task UnderCollections(AgentControl control)
    {
        Spin();
        return Storm(control, GC.Collect);
    }

    /// <summary>Evaluates on the calling thread and two new ones, while a fourth disturbs them.</summary>
    private static async Task Storm(AgentControl control, Action disturb)
    {
        void Decide() => Equal(Decision.Allow, control.EvaluateInputAsync(Nested).AsTask().Result.Verdict.Decision);
        Decide();
        var clock = Stopwatch.StartNew();
        void Repeat(Action action)
        {
            for (var done = 0; done < 20 || clock.Elapsed < StormLength; done++)
            {
                action();
            }
        }
        var others = Task.WhenAll(new[] { disturb, Decide, Decide }.Select(action => Task.Factory.StartNew(() => Repeat(action), TaskCreationOptions.LongRunning)));
        // A signal for the whole process goes to its first thread, which is this one.
        Repeat(Decide);
        await others;
    }
}
