using System.Runtime.InteropServices;

namespace AgentControlSpecification;

/// <summary>The functions of acs.h. Call <see cref="NativeLoader.EnsureLoaded"/> first.</summary>
internal static unsafe partial class NativeMethods
{
    public const string Library = "acs";

    [LibraryImport(Library, EntryPoint = "acs_abi_version")]
    public static partial uint GetAbiVersion();

    [LibraryImport(Library, EntryPoint = "acs_runtime_new")]
    public static partial RuntimeHandle NewRuntime(ReadOnlySpan<byte> config, nuint configLength, void* callbacks, out byte* error);

    [LibraryImport(Library, EntryPoint = "acs_call")]
    public static partial byte* Call(
        RuntimeHandle runtime, ReadOnlySpan<byte> operation, ReadOnlySpan<byte> arguments, nuint argumentsLength, out nuint resultLength);

    [LibraryImport(Library, EntryPoint = "acs_free")]
    public static partial void Free(byte* buffer);

    [LibraryImport(Library, EntryPoint = "acs_runtime_free")]
    public static partial void FreeRuntime(ulong runtime);
}

/// <summary>Owns an acs_runtime. The library is 64-bit only, so the handle fits a pointer.</summary>
internal sealed class RuntimeHandle() : SafeHandle(0, ownsHandle: true)
{
    public static readonly RuntimeHandle None = new();

    // The collector cannot see compiled policies, and would let dropped runtimes pile up.
    private const long EstimatedBytes = 256 << 10;

    public override bool IsInvalid => handle == 0;

    public static unsafe RuntimeHandle Load(byte[] config)
    {
        NativeLoader.EnsureLoaded();
        // Another Go library may have been loaded since, and have undone the repair.
        NativeLoader.MaskSignals();
        var runtime = NativeMethods.NewRuntime(config, (nuint)config.Length, null, out var error);
        if (runtime.IsInvalid)
        {
            runtime.Dispose();
            using var failure = new NativeText(error, MemoryMarshal.CreateReadOnlySpanFromNullTerminated(error).Length);
            throw Operations.Failure(WireJson.Parse(failure.Span).GetProperty("error"));
        }
        GC.AddMemoryPressure(EstimatedBytes);
        return runtime;
    }

    /// <summary>Runs an operation, whose name must be followed in memory by a NUL, as a u8 literal is.</summary>
    public unsafe NativeText Call(ReadOnlySpan<byte> operation, ReadOnlySpan<byte> arguments)
    {
        var answer = NativeMethods.Call(this, operation, arguments, (nuint)arguments.Length, out var length);
        return new(answer, checked((int)length));
    }

    protected override bool ReleaseHandle()
    {
        NativeMethods.FreeRuntime((ulong)handle);
        GC.RemoveMemoryPressure(EstimatedBytes);
        return true;
    }
}

/// <summary>A buffer that the library returned.</summary>
internal readonly unsafe ref struct NativeText(byte* data, int length)
{
    public Span<byte> Span => new(data, length);

    public void Dispose() => NativeMethods.Free(data);
}
