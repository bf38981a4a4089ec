using System.Buffers.Text;
using System.Collections.Concurrent;

namespace AgentControlSpecification;

/// <summary>Awaits operations that run inside the library. One thread waits for all of them.</summary>
internal static class BackgroundCalls
{
    // Another copy of this assembly may share the library.
    private static readonly string Queue = Guid.NewGuid().ToString();
    private static readonly ConcurrentDictionary<long, TaskCompletionSource<byte[]>> Waiting = new();
    private static readonly object Gate = new();
    private static long lastTicket;
    private static bool collecting;

    /// <summary>Returns the operation's answer.</summary>
    /// <exception cref="NoThreadException">Nothing could wait for the answer.</exception>
    /// <exception cref="InvalidOperationException">The library refused, or the runtime was disposed.</exception>
    public static async Task<byte[]> CallAsync(string operation, object arguments, RuntimeHandle runtime, CancellationToken cancellationToken)
    {
        var answer = new TaskCompletionSource<byte[]>(TaskCreationOptions.RunContinuationsAsynchronously);
        var ticket = Interlocked.Increment(ref lastTicket);
        try
        {
            lock (Gate)
            {
                collecting = collecting || StartCollector();
                Waiting[ticket] = answer;
            }
            Operations.Call("submit", new { queue = Queue, ticket, operation, arguments }, runtime);
            return await answer.Task.WaitAsync(cancellationToken).ConfigureAwait(false);
        }
        finally
        {
            Waiting.TryRemove(ticket, out _);
        }
    }

    private static bool StartCollector()
    {
        try
        {
            new Thread(Collect) { IsBackground = true, Name = "libacs" }.UnsafeStart();
            return true;
        }
        catch (Exception refusal) when (refusal is OutOfMemoryException or ThreadStartException)
        {
            throw new NoThreadException(NoThreadException.Refused);
        }
    }

    private static void Collect()
    {
        var request = WireJson.Write(new { queue = Queue });
        while (DeliverNext(request))
        {
        }
        // An answer was lost, and nothing says whose.
        lock (Gate)
        {
            collecting = false;
            foreach (var answer in Waiting.Values)
            {
                answer.TrySetException(new InvalidOperationException("the library could not hand over an answer"));
            }
        }
    }

    private static bool DeliverNext(byte[] request)
    {
        using var collected = RuntimeHandle.None.Call("collect"u8, request);
        var opening = "{\"ticket\":"u8;
        if (!collected.Span.StartsWith(opening) || !Utf8Parser.TryParse(collected.Span[opening.Length..], out long ticket, out var digits))
        {
            return false;
        }
        if (Waiting.TryRemove(ticket, out var answer))
        {
            answer.TrySetResult(collected.Span[(opening.Length + digits + ",\"answer\":".Length)..^1].ToArray());
        }
        return true;
    }
}
