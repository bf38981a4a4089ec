using System.Text;

namespace AgentControlSpecification;

/// <summary>The library's named operations, apart from evaluations and flows, which an <see cref="IWireRuntime"/> runs.</summary>
internal static class Operations
{
    /// <summary>Returns the operation's answer. Any failure is an <see cref="InvalidOperationException"/>.</summary>
    public static JsonElement Call(string name, object arguments, RuntimeHandle? runtime = null) => Call(name, WireJson.Write(arguments), runtime);

    /// <summary>The same, for arguments that are already JSON.</summary>
    public static JsonElement Call(string name, byte[] arguments, RuntimeHandle? runtime = null)
    {
        NativeLoader.EnsureLoaded();
        using var text = (runtime ?? RuntimeHandle.None).Call(Encoding.UTF8.GetBytes(name + '\0'), arguments);
        var answer = WireJson.Parse(text.Span);
        return answer.Member("error") is { } error ? throw Failure(error) : answer;
    }

    public static InvalidOperationException Failure(JsonElement error) => new(error.Text("message"));
}
