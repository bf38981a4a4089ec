namespace AgentControlSpecification;

/// <summary>The arguments of the <c>answer</c> operation.</summary>
internal sealed record StepAnswer
{
    public long Id { get; init; }

    public string? Output { get; init; }

    public string? Failure { get; init; }

    public string? Detail { get; init; }
}

/// <summary>The annotators that were started ahead of their turn. Disposing it cancels those that a failure left running.</summary>
internal sealed class AnnotatorsAhead(CancellationToken cancellationToken) : IDisposable
{
    private readonly CancellationTokenSource source = CancellationTokenSource.CreateLinkedTokenSource(cancellationToken);
    private readonly Dictionary<string, Task<StepAnswer>> running = [];

    public void Start(string name, Func<CancellationToken, Task<StepAnswer>> dispatch) => running[name] = dispatch(source.Token);

    public Task<StepAnswer> Take(string name)
    {
        running.Remove(name, out var task);
        return task!;
    }

    public void Dispose()
    {
        if (running.Count > 0)
        {
            source.Cancel();
        }
        source.Dispose();
    }
}
