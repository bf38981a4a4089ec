namespace AgentControlSpecification;

/// <summary>Builds snapshots as shallow copies, so the caller's dictionary never changes.</summary>
internal static class Snapshots
{
    public static Dictionary<string, object?> Copy(Snapshot? snapshot) => snapshot is null ? [] : new(snapshot);

    public static Dictionary<string, object?> With(Snapshot? snapshot, string name, object? value)
    {
        var copy = Copy(snapshot);
        copy[name] = value;
        return copy;
    }

    public static Dictionary<string, object?> WithOptional(Snapshot? snapshot, string name, object? value) =>
        value is null ? Copy(snapshot) : With(snapshot, name, value);

    public static Dictionary<string, object?> WithToolCall(Snapshot? snapshot, string toolName, object? args, string? toolCallId) =>
        With(snapshot, "tool_call", With(Tool(toolName, toolCallId), "args", args));

    /// <summary>Returns a tool call without its arguments.</summary>
    public static Dictionary<string, object?> Tool(string toolName, string? toolCallId)
    {
        ArgumentNullException.ThrowIfNull(toolName);
        Dictionary<string, object?> call = new() { ["name"] = toolName };
        if (toolCallId is not null)
        {
            ArgumentException.ThrowIfNullOrEmpty(toolCallId);
            call["id"] = toolCallId;
        }
        return call;
    }

    public static Dictionary<string, object?> Members(JsonElement json) => json.EnumerateObject().ToDictionary(member => member.Name, object? (member) => member.Value);
}
