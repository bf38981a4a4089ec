using System.Diagnostics;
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

        bool[] flat =
        [
            await IsFlatAsync("evaluations", evaluations, () => Decide(shared)),
            await IsFlatAsync("runtimes left to the collector", runtimes, () => Decide(NativeAgentControlRuntime.FromPath(manifest))),
            await IsFlatAsync("abandoned evaluations", runtimes, Abandon),
        ];
        return flat.Contains(false) ? 1 : 0;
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
