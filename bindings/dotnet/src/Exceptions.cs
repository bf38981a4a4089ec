namespace AgentControlSpecification;

/// <summary>A flow stopped before its action ran or its result was released.</summary>
public abstract class AgentControlInterruptionException : InvalidOperationException
{
    /// <summary>Creates an interruption at a point.</summary>
    protected AgentControlInterruptionException(
        string message, InterventionPoint interventionPoint, InterventionPointResult result, Exception? innerException = null)
        : base(message, innerException) => (InterventionPoint, Result) = (interventionPoint, result);

    /// <summary>Where the flow stopped.</summary>
    public InterventionPoint InterventionPoint { get; }

    /// <summary>The result that stopped it.</summary>
    public InterventionPointResult Result { get; }

    /// <summary>Why the runtime denied, after a runtime error.</summary>
    public IReadOnlyList<EvaluationDiagnostic> Diagnostics => Result.Diagnostics;

    /// <summary>Returns the usual text followed by the diagnostics, so that an uncaught exception shows them.</summary>
    public override string ToString() => string.Join(Environment.NewLine, [base.ToString(), .. Diagnostics.Select(d => d.ToString())]);

    private protected static string Describe(string what, InterventionPointResult result) =>
        $"Agent Control Specification {what}{(string.IsNullOrEmpty(result.Verdict.Reason) ? "" : $" ({result.Verdict.Reason})")}.";
}

/// <summary>The action was denied, or escalated and not approved.</summary>
public sealed class AgentControlBlockedException(InterventionPoint interventionPoint, InterventionPointResult result, Exception? innerException = null)
    : AgentControlInterruptionException(Describe($"blocked {interventionPoint.ToWireName()}", result), interventionPoint, result, innerException)
{
    internal static AgentControlBlockedException Refusing(InterventionPoint point, string reason, string detail) =>
        new(point, InterventionPointResult.Refusal(reason, detail));
}

/// <summary>The action waits for an approval that will come later.</summary>
public sealed class AgentControlSuspendedException(InterventionPoint interventionPoint, InterventionPointResult result, JsonElement? handle = null)
    : AgentControlInterruptionException(Describe($"suspended {interventionPoint.ToWireName()} pending approval", result), interventionPoint, result)
{
    /// <summary>What the resolver gave to find its request again.</summary>
    public JsonElement? Handle { get; } = handle;

    /// <summary>JSON text to store and pass to <c>ResumeAsync</c>, in any process. It holds the snapshot.</summary>
    public string Record { get; init; } = "";
}

/// <summary>A stream cannot be assembled or rewritten so that the policy sees all of it.</summary>
public sealed class StreamingUnsupportedException(string message, Exception? innerException = null)
    : InvalidOperationException(message, innerException);

/// <summary>A failure that the binding finds, and that becomes a deny with a reserved reason. The message never holds content.</summary>
internal class RefusalException(string message, string reason) : InvalidOperationException(message)
{
    public string Reason => reason;

    public InterventionPointResult Refusal => InterventionPointResult.Refusal(reason, Message);
}
