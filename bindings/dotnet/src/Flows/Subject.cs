namespace AgentControlSpecification;

/// <summary>The host's value at a point, with the JSON that the machine has of it.</summary>
internal sealed class Subject(object? value, Type declared)
{
    private FrozenJson? sent;

    public object? Value { get; private set; } = value;

    public Type Declared => declared;

    public bool Edited { get; private set; }

    public FrozenJson Freeze() => sent = FrozenJson.Of(Value);

    /// <summary>Returns why the value is no longer what was sent, or null. Only a wait or a lazy sequence can have changed it.</summary>
    public RefusalException? Change(bool waited) => sent is { IsReadable: true } && (waited || sent.IsLazy) && !sent.Matches(Value)
        ? new($"the value changed while it was being judged{(sent.IsLazy ? "; pass a list in place of its lazy sequence" : "")}", Reasons.ApprovalActionMismatch)
        : null;

    /// <summary>Takes a copy with the edits made, and returns the event that says so.</summary>
    public FlowRequest Edit(JsonElement[] edits, bool waited)
    {
        try
        {
            // The machine compares only the edited places, so a change elsewhere must be found first.
            (Value, Edited) = (Change(waited) is { } change ? throw change : WriteBack.Apply(Value, declared, edits), true);
            return new("edited", Freeze());
        }
        catch (RefusalException problem)
        {
            return FlowRequest.Failed("edited", problem);
        }
    }
}
