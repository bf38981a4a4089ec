/// <summary>Ways in which a Go library can crash or hang a .NET process. Each runs in a child, with a timeout.</summary>
internal static class GuardTests
{
    public static IEnumerable<Case> Survives() => new[]
    {
        nameof(Children.Collections), nameof(Children.NullReferences), nameof(Children.ThrowingCallbacks), nameof(Children.DeepInput),
        nameof(Children.AnnotatorsThatNeedThePool), nameof(Children.ResumingOnOtherThreads), nameof(Children.ExitWhileAnAnnotatorHangs),
        nameof(Children.VariablesSetAfterLoad), nameof(Children.ASecondGoLibrary), nameof(Children.LoadingDuringCollections),
    }
    .Concat(OperatingSystem.IsWindows() ? [] : [nameof(Children.ChildProcesses), nameof(Children.SignalStorm)])
    .Select(name => new Case(name, () => StartChild(name).Finish()));

    public static IEnumerable<Case> WaitsUnderALimitOf512Threads() => !OperatingSystem.IsLinux() ? [] : typeof(Waiting).GetMethods()
        .Where(method => method.IsStatic)
        .Select(method => new Case(method.Name, () => Start(
            Path.Combine(Root, "bindings", "limit-threads.sh"), ["512", Dotnet, typeof(Waiting).Assembly.Location, "--child", method.Name]).Finish()));

    public static IEnumerable<Case> StopsAsUsual() => OperatingSystem.IsWindows() ? [] :
    [
        new("Ctrl-C in a call, with a handler", () => Interrupt(nameof(Children.UntilCancelKey), Children.SigInt, exitCode: 0)),
        new("SIGTERM in a call, without one", () => Interrupt(nameof(Children.Forever), Children.SigTerm, exitCode: 128 + Children.SigTerm)),
    ];

    public static async Task SurvivesAClosedStandardOutput()
    {
        var child = StartChild(nameof(Children.LogsToStandardOutput));
        child.StandardOutput.Close();
        await child.Finish(readOutput: false);
    }

    private static async Task Interrupt(string name, int signal, int exitCode)
    {
        var child = StartChild(name);
        Equal("ready", await child.StandardOutput.ReadLineAsync());
        Equal(0, Children.Kill(child.Id, signal));
        await child.Finish(exitCode);
    }
}
