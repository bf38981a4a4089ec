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

    public static Dictionary<string, object?> WithToolCall(Snapshot? snapshot, string toolName, object? args, string? toolCallId)
    {
        ArgumentNullException.ThrowIfNull(toolName);
        Dictionary<string, object?> call = new() { ["name"] = toolName, ["args"] = args };
        if (toolCallId is not null)
        {
            ArgumentException.ThrowIfNullOrEmpty(toolCallId);
            call["id"] = toolCallId;
        }
        return With(snapshot, "tool_call", call);
    }

    public static Dictionary<string, object?> Members(JsonElement json) => json.EnumerateObject().ToDictionary(member => member.Name, object? (member) => member.Value);

    /// <summary>Sets the value that the host acts on at <paramref name="point"/>.</summary>
    public static void SetSubject(Dictionary<string, object?> snapshot, InterventionPoint point, FrozenJson subject)
    {
        if (point == InterventionPoint.PreToolCall)
        {
            snapshot["tool_call"] = With((Snapshot?)snapshot["tool_call"], "args", subject);
            return;
        }
        snapshot[point switch
        {
            InterventionPoint.AgentStartup => "agent",
            InterventionPoint.AgentShutdown => "summary",
            InterventionPoint.PreModelCall => "model_request",
            InterventionPoint.PostModelCall => "model_response",
            InterventionPoint.PostToolCall => "tool_result",
            _ => point.ToWireName(),
        }] = subject;
    }
}
