using System.Diagnostics;
using System.Globalization;

namespace AgentControlSpecification;

/// <summary>Work never started, so it must not be reported as having failed or timed out.</summary>
internal sealed class NoThreadException(string cause) : RefusalException($"no thread was available: {cause}", Reasons.ResourceLimitExceeded)
{
    public const string Refused = "the system refused to start one";
}

/// <summary>
/// Runs host code that may block, on a bounded set of threads. The thread pool will not do: blocked
/// callbacks starve it, and it grows until Go, which aborts if it cannot start a thread, has none left.
/// </summary>
/// <param name="lane">Equal for jobs that could hang for one reason.</param>
/// <param name="timeout">How long the job may run, and how long its queue may stand still.</param>
/// <param name="hold">Called with true if the job has to queue, and with false when it then starts.</param>
/// <param name="work">Returns how to report its outcome, and does not throw.</param>
internal sealed class CallbackJob(object lane, TimeSpan? timeout, Action<bool>? hold, Func<Action> work)
{
    private const int MostThreads = 128, MostLevels = 16;

    private static readonly TimeSpan IdleTime = TimeSpan.FromSeconds(5);
    private static readonly object Gate = new();
    private static readonly AsyncLocal<CallbackJob?> Current = new();
    private static readonly Level[] Levels = MakeLevels();
    private static readonly Queue<CallbackJob> Ready = new();
    private static int spareThreads;

    private readonly long created = Stopwatch.GetTimestamp();
    private ExecutionContext? context = ExecutionContext.Capture();
    private CallbackJob[] callers = [];
    private LinkedListNode<CallbackJob>? place;
    private Lane? share;
    private long started;
    private bool queued, ended;

    private Level OwnLevel => Levels[callers.Length];

    /// <summary>Starts the job, or queues it.</summary>
    public void Submit()
    {
        lock (Gate)
        {
            callers = Current.Value is { } caller ? [.. caller.callers.Append(caller).Where(job => !job.ended)] : [];
            if (callers.Length >= MostLevels)
            {
                throw new NoThreadException($"callbacks are nested {MostLevels} deep");
            }
            share = OwnLevel.Lanes.GetValueOrDefault(lane) ?? (OwnLevel.Lanes[lane] = new());
            if (share.Waiting.Count == 0 && TryStart())
            {
                return;
            }
            if (OwnLevel.Running == 0)
            {
                Tidy();
                throw new NoThreadException(NoThreadException.Refused);
            }
            queued = true;
            hold?.Invoke(true);
            place = share.Waiting.AddLast(this);
            share.Turn ??= OwnLevel.Turns.AddLast(share);
        }
    }

    /// <summary>Returns how long to wait before asking again, or null if there is no need. Throws if the job's queue is stuck.</summary>
    public TimeSpan? QueueTimeLeft()
    {
        lock (Gate)
        {
            if (place is null || timeout is not { } limit)
            {
                return null;
            }
            var (ahead, progress) = share!.Running > 0 ? (share.Running, share.Progress) : (OwnLevel.Running, OwnLevel.Progress);
            var left = limit - Stopwatch.GetElapsedTime(Math.Max(created, progress));
            if (left > TimeSpan.Zero)
            {
                return left;
            }
            Withdraw();
            throw new NoThreadException(string.Create(CultureInfo.InvariantCulture, $"none of {ahead} earlier calls returned in {limit.TotalSeconds} seconds"));
        }
    }

    /// <summary>Keeps the job from starting, if it has not yet.</summary>
    public void Withdraw()
    {
        lock (Gate)
        {
            if (place is not null)
            {
                share!.Waiting.Remove(place);
                place = null;
                Tidy();
            }
        }
    }

    // The first level gets at most a quarter of the system's limit, and each next one half that.
    private static Level[] MakeLevels()
    {
        (string Path, string Label)[] sources = [("/proc/self/limits", "Max processes"), ("/sys/fs/cgroup/pids.max", ""), ("/sys/fs/cgroup/pids/pids.max", "")];
        var limit = OperatingSystem.IsLinux() ? sources.Min(source => ReadLimit(source.Path, source.Label)) : int.MaxValue;
        return [.. Enumerable.Range(0, MostLevels).Select(depth => new Level(Math.Max(2, Math.Min(MostThreads, limit / 4) >> depth)))];
    }

    private static int ReadLimit(string path, string label)
    {
        try
        {
            var line = File.ReadLines(path).FirstOrDefault(line => line.StartsWith(label, StringComparison.Ordinal));
            return int.TryParse(line?[label.Length..].Trim().Split(' ')[0], CultureInfo.InvariantCulture, out var limit) ? limit : int.MaxValue;
        }
        catch (Exception unreadable) when (unreadable is IOException or UnauthorizedAccessException)
        {
            return int.MaxValue;
        }
    }

    private static void Work()
    {
        while (RunNext())
        {
        }
    }

    private static bool RunNext()
    {
        CallbackJob? job;
        lock (Gate)
        {
            while (!Ready.TryDequeue(out job))
            {
                if (!Monitor.Wait(Gate, IdleTime) && Ready.Count == 0)
                {
                    spareThreads--;
                    return false;
                }
            }
        }
        // Even the thread's own empty context is run in, so that nothing of one job stays for the next.
        ExecutionContext.Run(job.context ?? ExecutionContext.Capture()!, state => ((CallbackJob)state!).Run(), job);
        return true;
    }

    private void Run()
    {
        (Current.Value, context) = (this, null);
        if (queued)
        {
            hold?.Invoke(false);
        }
        var report = work();
        lock (Gate)
        {
            ended = true;
            spareThreads++;
            share!.Running--;
            OwnLevel.Running--;
            if (timeout is null || Stopwatch.GetElapsedTime(started) < timeout)
            {
                share.Progress = OwnLevel.Progress = Stopwatch.GetTimestamp();
            }
            Tidy();
            while (OwnLevel.Turns.Take(OwnLevel.Running + 1).Select(next => next.Waiting.First!.Value).FirstOrDefault(next => next.TryStart()) is { } next)
            {
                // Lanes take turns.
                OwnLevel.Turns.Remove(next.share!.Turn!);
                OwnLevel.Turns.AddLast(next.share.Turn!);
                next.Withdraw();
            }
        }
        report();
    }

    // A lane gets another thread only while it has fewer than are left, so one that hangs leaves half to the rest.
    private bool TryStart()
    {
        if (share!.Running >= OwnLevel.Size - OwnLevel.Running)
        {
            return false;
        }
        if (spareThreads == 0)
        {
            try
            {
                new Thread(Work) { IsBackground = true, Name = "libacs" }.UnsafeStart();
            }
            catch (Exception refusal) when (refusal is OutOfMemoryException or ThreadStartException)
            {
                return false;
            }
            spareThreads++;
        }
        spareThreads--;
        started = Stopwatch.GetTimestamp();
        if (share.Running++ == 0)
        {
            share.Progress = started;
        }
        OwnLevel.Running++;
        Ready.Enqueue(this);
        Monitor.Pulse(Gate);
        return true;
    }

    private void Tidy()
    {
        if (share!.Waiting.Count == 0 && share.Turn is not null)
        {
            OwnLevel.Turns.Remove(share.Turn);
            share.Turn = null;
        }
        if (share.Waiting.Count + share.Running == 0)
        {
            OwnLevel.Lanes.Remove(lane);
        }
    }

    /// <summary>A job that another waits for is on the next level, so the two cannot deadlock.</summary>
    private sealed class Level(int size)
    {
        public readonly int Size = size;
        public readonly Dictionary<object, Lane> Lanes = [];
        public readonly LinkedList<Lane> Turns = new();
        public int Running;

        /// <summary>When a call last returned in time.</summary>
        public long Progress;
    }

    private sealed class Lane
    {
        public readonly LinkedList<CallbackJob> Waiting = new();
        public LinkedListNode<Lane>? Turn;
        public int Running;
        public long Progress;
    }
}
