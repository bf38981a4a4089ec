using System.Runtime.CompilerServices;
using System.Text.Json.Nodes;

internal static class Check
{
    public static void True(bool condition, [CallerArgumentExpression(nameof(condition))] string text = "")
    {
        if (!condition)
        {
            throw new CheckFailure($"false: {text}");
        }
    }

    public static void Equal<T>(T expected, T actual) => True(Equals(expected, actual), $"expected <{expected}>, got <{actual}>");

    public static void Contains(string part, string text) => True(text.Contains(part, StringComparison.Ordinal), $"<{part}> is in <{text}>");

    public static void Omits(string part, string text) => True(!text.Contains(part, StringComparison.Ordinal), $"<{part}> is not in <{text}>");

    public static void SameJson(string expected, object? actual)
    {
        var found = JsonSerializer.SerializeToNode(actual, Web);
        True(JsonNode.DeepEquals(JsonSerializer.SerializeToNode(Json(expected), Web), found), $"expected {expected}, got {found?.ToJsonString()}");
    }

    public static T Throws<T>(Action action) where T : Exception
    {
        try
        {
            action();
        }
        catch (T thrown)
        {
            return thrown;
        }
        throw new CheckFailure($"no {typeof(T).Name} was thrown");
    }

    public static async Task<T> ThrowsAsync<T>(Task task) where T : Exception
    {
        await task.ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
        return Throws<T>(() => task.GetAwaiter().GetResult());
    }

    public static async Task<AgentControlBlockedException> Blocked<T>(string reason, ValueTask<T> flow)
    {
        var blocked = await ThrowsAsync<AgentControlBlockedException>(flow.AsTask());
        HasReason(reason, blocked.Result);
        return blocked;
    }

    public static Task<AgentControlSuspendedException> Suspended<T>(ValueTask<T> flow) => ThrowsAsync<AgentControlSuspendedException>(flow.AsTask());

    public static void Denied(string reason, InterventionPointResult result)
    {
        HasReason(reason, result);
        Equal(Decision.Deny, result.Verdict.Decision);
    }

    private static void HasReason(string reason, InterventionPointResult result) => True(
        result.Verdict.Reason == reason || result.Verdict.Reason == $"runtime_error:{reason}",
        $"expected {reason}, got {result.Verdict.Reason}: {string.Join("; ", result.Diagnostics)}");

    private sealed class CheckFailure(string message) : Exception(message);
}
