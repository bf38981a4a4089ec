using System.Diagnostics;
using System.Text;
using AgentControlSpecification;

/// <summary>Repeats each kind of work, and fails if memory, threads or descriptors grow after its first fifth.</summary>
internal static class Soak
{
    private const long AllowedGrowthBytes = 48 << 20;
    private const int AllowedHandleGrowth = 8;

    private const string Paused = """
        agent_control_specification_version: 0.3.1-beta
        policies: {p: {type: custom, adapter: host}}
        intervention_points: {input: {policy_target: $.input, policy: {id: p}}}
        """;

    public static async Task<int> RunAsync(string manifest, InterventionPointRequest request, int evaluations, int runtimes)
    {
        using var shared = NativeAgentControlRuntime.FromPath(manifest);
        var expected = (await shared.EvaluateInterventionPointAsync(request)).Verdict.Decision;
        async Task Decide(NativeAgentControlRuntime runtime) =>
            Trace.Assert((await runtime.EvaluateInterventionPointAsync(request)).Verdict.Decision == expected, "the verdict changed");

        using var paused = AgentControl.FromNative(Paused, policyDispatcher: new Silent());
        var input = new string('x', 8 << 10);
        async Task Abandon()
        {
            using var cancellation = new CancellationTokenSource();
            Task evaluation = paused.EvaluateInputAsync(input, cancellationToken: cancellation.Token).AsTask();
            await cancellation.CancelAsync();
            await evaluation.ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
            Trace.Assert(evaluation.IsCanceled, "the evaluation was not cancelled");
        }

        var folder = Directory.CreateTempSubdirectory();
        var log = Path.Combine(folder.FullName, "audit.jsonl");
        // Sessions expire within the run, so a store that kept them would grow.
        AgentControl Remembering(string store) =>
            AgentControl.FromPath("examples/support-agent/manifest.yaml", options: new() { SessionStore = store, SessionTtlSeconds = 1, AuditLog = log });
        using AgentControl inMemory = Remembering("memory"), onDisk = Remembering(Path.Combine(folder.FullName, "sessions"));
        var turn = 0;
        async Task Converse()
        {
            var chat = (++turn % 4 > 0 ? inMemory : onDisk).WithSession($"chat-{turn}");
            await chat.RunToolAsync("fetch_page", new { note = input[..2000] }, (_, _) => ValueTask.FromResult("page"));
            if (turn % 100 == 0)
            {
                // This is a rotation, which also keeps the file small.
                File.Delete(log);
            }
        }

        using var streaming = AgentControl.FromPath("examples/python-streaming/manifest.yaml", options: new() { StreamRelease = StreamRelease.Incremental });
        var prompt = new { messages = new[] { new { role = "user", content = "Hello" } } };
        async Task Stream()
        {
            var stopsEarly = ++turn % 2 == 0;
            await foreach (var _ in streaming.StreamModelAsync(prompt, (_, _) => ModelAsync()))
            {
                if (stopsEarly)
                {
                    break;
                }
            }
        }

        Task Reload()
        {
            inMemory.Reload();
            return Converse();
        }

        bool[] flat =
        [
            await IsFlatAsync("evaluations", evaluations, () => Decide(shared)),
            await IsFlatAsync("runtimes left to the collector", runtimes, () => Decide(NativeAgentControlRuntime.FromPath(manifest))),
            await IsFlatAsync("abandoned evaluations", runtimes, Abandon),
            await IsFlatAsync("audited sessions", 5 * runtimes, Converse),
            await IsFlatAsync("incremental streams", 2 * runtimes, Stream),
            await IsFlatAsync("reloads", runtimes, Reload),
        ];
        folder.Delete(recursive: true);
        return flat.Contains(false) ? 1 : 0;
    }

    private static async IAsyncEnumerable<byte[]> ModelAsync()
    {
        var words = string.Concat(Enumerable.Repeat("a few words ", 10));
        for (var count = 0; count < 4; count++)
        {
            await Task.Yield();
            yield return Encoding.UTF8.GetBytes($$$"""data: {"choices":[{"index":0,"delta":{"content":"{{{words}}}"}}]}""" + "\n\n");
        }
        yield return "data: [DONE]\n\n"u8.ToArray();
    }

    private static async Task<bool> IsFlatAsync(string name, int count, Func<Task> work)
    {
        var before = Usage();
        for (var done = 0; done < count; done++)
        {
            before = done == count / 5 ? Usage() : before;
            await work();
        }
        var after = Usage();
        var flat = after.Bytes - before.Bytes <= AllowedGrowthBytes
            && after.Threads - before.Threads <= AllowedHandleGrowth && after.Descriptors - before.Descriptors <= AllowedHandleGrowth;
        Console.WriteLine(
            $"{(flat ? "ok  " : "GREW")} {count} {name}: {before.Bytes >> 20} to {after.Bytes >> 20} MiB, " +
            $"{before.Threads} to {after.Threads} threads, {before.Descriptors} to {after.Descriptors} descriptors");
        return flat;
    }

    private static (long Bytes, int Threads, int Descriptors) Usage()
    {
        GC.Collect();
        GC.WaitForPendingFinalizers();
        GC.Collect(GC.MaxGeneration, GCCollectionMode.Aggressive, blocking: true, compacting: true);
        using var process = Process.GetCurrentProcess();
        return (process.WorkingSet64, process.Threads.Count, process.HandleCount);
    }

    private sealed class Silent : IPolicyDispatcher
    {
        public ValueTask<JsonElement> EvaluateAsync(JsonElement preparedInvocation, CancellationToken cancellationToken) =>
            new(new TaskCompletionSource<JsonElement>().Task);
    }
}
