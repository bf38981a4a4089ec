namespace AgentControlSpecification;

/// <summary>The library's named operations, apart from evaluation.</summary>
internal static class Operations
{
    /// <summary>Returns the operation's answer. Any failure is an <see cref="InvalidOperationException"/>.</summary>
    public static JsonElement Call(ReadOnlySpan<byte> name, object arguments, RuntimeHandle? runtime = null)
    {
        NativeLoader.EnsureLoaded();
        using var text = (runtime ?? RuntimeHandle.None).Call(name, WireJson.Write(arguments));
        var answer = WireJson.Parse(text.Span);
        return answer.Member("error") is { } error ? throw Failure(error) : answer;
    }

    /// <summary>As <see cref="Call"/> within a flow, where a failure must block.</summary>
    public static JsonElement CallOrBlock(ReadOnlySpan<byte> name, object arguments, InterventionPoint point, string reason)
    {
        try
        {
            return Call(name, arguments);
        }
        catch (InvalidOperationException failure)
        {
            throw AgentControlBlockedException.Refusing(point, reason, failure.Message, failure);
        }
    }

    public static InvalidOperationException Failure(JsonElement error) => new(error.Text("message"));
}
