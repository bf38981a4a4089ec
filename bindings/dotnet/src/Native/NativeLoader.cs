using System.Runtime.InteropServices;

namespace AgentControlSpecification;

/// <summary>Loads the library on first use, in the order that lets Go and .NET share signals.</summary>
internal static class NativeLoader
{
    private static readonly Lazy<bool> Loaded = new(Load);
    private static readonly List<PosixSignalRegistration> Registrations = [];

    public static void EnsureLoaded() => _ = Loaded.Value;

    /// <summary>Keeps the garbage collector's signal off Go's stacks.</summary>
    public static void MaskSignals() => RuntimeHandle.None.Call("mask_signals"u8, "{}"u8).Dispose();

    private static bool Load()
    {
        if (!OperatingSystem.IsWindows())
        {
            // Go moves the handlers that it finds to the alternate stack. One that .NET
            // installed later would run on a goroutine's stack and corrupt it. A registration
            // that does nothing installs the handler now and keeps the signal's usual effect.
            PosixSignal[] signals =
            [
                PosixSignal.SIGCHLD, PosixSignal.SIGCONT, PosixSignal.SIGWINCH,
                PosixSignal.SIGHUP, PosixSignal.SIGINT, PosixSignal.SIGQUIT, PosixSignal.SIGTERM,
            ];
            Registrations.AddRange(signals.Select(signal => PosixSignalRegistration.Create(signal, _ => { })));
        }
        try
        {
            Task.Factory.StartNew(LoadOnNamedThread, CancellationToken.None, TaskCreationOptions.LongRunning, TaskScheduler.Default).GetAwaiter().GetResult();
        }
        catch (Exception cause) when (cause is DllNotFoundException or BadImageFormatException or EntryPointNotFoundException)
        {
            throw new InvalidOperationException(
                $"The libacs native library did not load on {RuntimeInformation.RuntimeIdentifier}. " +
                "Use a package built for this platform, or HttpRuntimeClient with `acs serve`.",
                cause);
        }
        var version = NativeMethods.GetAbiVersion();
        return version == Generated.AbiVersion
            ? true
            : throw new InvalidOperationException($"The libacs native library has ABI version {version}; this package needs {Generated.AbiVersion}.");
    }

    // A collection can strike between loading and the first call. The thread's name is how
    // the library learns, while it loads, to leave the collector's signal handler alone.
    private static void LoadOnNamedThread()
    {
        Thread.CurrentThread.Name = "libacs-dotnet";
        MaskSignals();
    }
}
