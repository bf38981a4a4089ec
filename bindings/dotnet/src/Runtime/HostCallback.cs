namespace AgentControlSpecification;

/// <summary>Runs the host's annotators, dispatchers and resolvers under a deadline.</summary>
internal static class HostCallback
{
    /// <summary>
    /// Returns what the callback gives, or <c>TimedOut</c>. The callback starts as a <see cref="CallbackJob"/>,
    /// so that one that blocks or ignores its token holds up neither the deadline nor cancellation.
    /// </summary>
    /// <exception cref="NoThreadException">The callback was never called.</exception>
    public static async ValueTask<(T? Value, bool TimedOut)> RunAsync<T>(
        Func<CancellationToken, ValueTask<T>> callback, long? timeoutMs, object lane, Action<bool>? hold, CancellationToken cancellationToken)
    {
        using var deadline = CancellationTokenSource.CreateLinkedTokenSource(cancellationToken);
        var token = deadline.Token;
        // A timer cannot wait longer than this, which is 49 days.
        TimeSpan? timeout = timeoutMs is { } milliseconds and < uint.MaxValue ? TimeSpan.FromMilliseconds(milliseconds) : null;
        var called = new TaskCompletionSource<Task<T>>(TaskCreationOptions.RunContinuationsAsynchronously);

        async Task<T> CallAsync()
        {
            token.ThrowIfCancellationRequested();
            deadline.CancelAfter(timeout ?? Timeout.InfiniteTimeSpan);
            return await callback(token).ConfigureAwait(false);
        }

        var job = new CallbackJob(lane, timeout, hold, () =>
        {
            var call = CallAsync();
            return () => called.SetResult(call);
        });
        job.Submit();
        try
        {
            while (!token.IsCancellationRequested && job.QueueTimeLeft() is { } left)
            {
                await ((Task)called.Task).WaitAsync(left, token).ConfigureAwait(ConfigureAwaitOptions.SuppressThrowing);
            }
            return (await called.Task.Unwrap().WaitAsync(token).ConfigureAwait(false), false);
        }
        catch (OperationCanceledException) when (token.IsCancellationRequested)
        {
            cancellationToken.ThrowIfCancellationRequested();
            return (default, true);
        }
        finally
        {
            job.Withdraw();
        }
    }
}
