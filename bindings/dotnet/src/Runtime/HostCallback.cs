namespace AgentControlSpecification;

/// <summary>Runs the host's annotators, dispatchers and resolvers under a deadline.</summary>
internal static class HostCallback
{
    /// <summary>
    /// Returns what the callback gives, or <c>TimedOut</c>. The callback runs on the pool, so that
    /// one that blocks or ignores its token holds up neither the deadline nor cancellation.
    /// </summary>
    public static async ValueTask<(T? Value, bool TimedOut)> RunAsync<T>(
        Func<CancellationToken, ValueTask<T>> callback, long? timeoutMs, CancellationToken cancellationToken)
    {
        using var deadline = CancellationTokenSource.CreateLinkedTokenSource(cancellationToken);
        var token = deadline.Token;
        // A timer cannot wait longer than this, which is 49 days.
        if (timeoutMs is { } milliseconds and < uint.MaxValue)
        {
            deadline.CancelAfter(TimeSpan.FromMilliseconds(milliseconds));
        }
        try
        {
            return (await Task.Run(() => callback(token).AsTask(), token).WaitAsync(token).ConfigureAwait(false), false);
        }
        catch (OperationCanceledException) when (token.IsCancellationRequested)
        {
            cancellationToken.ThrowIfCancellationRequested();
            return (default, true);
        }
    }
}
