namespace AgentControlSpecification;

/// <summary>
/// Carries the <c>result_labels</c> of actions that went ahead into <c>ifc.source_labels</c> of later
/// snapshots. Use one for each conversation, with <see cref="AgentControl.WithLabels"/>. Threads may share it.
/// </summary>
public sealed class LabelTracker
{
    private readonly object gate = new();
    private string[] labels = [];

    /// <summary>Starts with the given labels, such as those of a stored conversation.</summary>
    public LabelTracker(IEnumerable<string>? labels = null) => Add(labels?.ToArray());

    /// <summary>The labels so far, sorted.</summary>
    public IReadOnlyList<string> Labels => Array.AsReadOnly(Volatile.Read(ref labels));

    /// <summary>Adds the labels of a result whose action went ahead. Flows do this themselves.</summary>
    public void Record(InterventionPointResult result) => Add(result.Verdict.ResultLabels);

    /// <summary>Returns a copy of the snapshot with the labels added. Flows do this themselves.</summary>
    /// <exception cref="InvalidOperationException">The snapshot's <c>ifc</c> has the wrong shape.</exception>
    public Snapshot Apply(Snapshot? snapshot = null) => Snapshots.With(
        snapshot, "ifc", Operations.Call("carry_labels", new { Labels, snapshot_ifc = FrozenJson.Of(snapshot?.GetValueOrDefault("ifc")) }).GetProperty("ifc"));

    internal void Add(IReadOnlyList<string>? added)
    {
        if (added is null or [])
        {
            return;
        }
        lock (gate)
        {
            Volatile.Write(ref labels, [.. labels.Union(added).Order(StringComparer.Ordinal)]);
        }
    }
}
