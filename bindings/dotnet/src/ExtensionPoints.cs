using System.Collections.ObjectModel;

namespace AgentControlSpecification;

/// <summary>Answers a manifest's annotators in place of the bundled ones.</summary>
public interface IAnnotatorDispatcher
{
    /// <summary>Returns the annotation. It runs on the thread pool; an exception or a timeout denies.</summary>
    ValueTask<JsonElement> DispatchAsync(
        string annotatorName, JsonElement annotatorConfig, JsonElement preliminaryPolicyInput, CancellationToken cancellationToken = default);
}

/// <summary>Answers a manifest's policies in place of the built-in engines.</summary>
public interface IPolicyDispatcher
{
    /// <summary>Returns a verdict. It runs on the thread pool; an exception or a timeout denies.</summary>
    ValueTask<JsonElement> EvaluateAsync(JsonElement preparedInvocation, CancellationToken cancellationToken = default);
}

/// <summary>Whatever decides requests for an <see cref="AgentControl"/>.</summary>
public interface IAgentControlRuntime
{
    /// <summary>Decides one request. A failure is a result that denies.</summary>
    ValueTask<InterventionPointResult> EvaluateInterventionPointAsync(InterventionPointRequest request, CancellationToken cancellationToken = default);
}

/// <summary>A runtime that can name its policies and annotators for telemetry.</summary>
public interface IPolicyLabelSource
{
    /// <summary>Returns the names at each bound point.</summary>
    PolicyLabelMap PolicyLabels();
}

/// <summary>The policy id and the annotators of each bound point, by its wire name.</summary>
public sealed record PolicyLabelMap(IReadOnlyDictionary<string, string> PolicyIds, IReadOnlyDictionary<string, IReadOnlyList<string>> Annotators)
{
    /// <summary>A map with no points.</summary>
    public static PolicyLabelMap Empty { get; } = new(
        ReadOnlyDictionary<string, string>.Empty, ReadOnlyDictionary<string, IReadOnlyList<string>>.Empty);

    /// <summary>Reads <c>{point: {policy_id, annotators}}</c>. Whatever has another shape is left out, since labels only name events.</summary>
    public static PolicyLabelMap FromJson(string? json)
    {
        try
        {
            return FromJson(JsonSerializer.Deserialize<JsonElement>(json ?? "null"));
        }
        catch (JsonException)
        {
            return Empty;
        }
    }

    /// <inheritdoc cref="FromJson(string)"/>
    public static PolicyLabelMap FromJson(JsonElement json)
    {
        if (json.ValueKind != JsonValueKind.Object)
        {
            return Empty;
        }
        Dictionary<string, string> policyIds = [];
        Dictionary<string, IReadOnlyList<string>> annotators = [];
        foreach (var point in json.EnumerateObject().Where(point => point.Value.ValueKind == JsonValueKind.Object))
        {
            if (point.Value.Member("policy_id") is { ValueKind: JsonValueKind.String } id)
            {
                policyIds[point.Name] = id.GetString()!;
            }
            if (point.Value.Member("annotators") is { ValueKind: JsonValueKind.Array } names)
            {
                annotators[point.Name] =
                    [.. names.EnumerateArray().Where(name => name.ValueKind == JsonValueKind.String).Select(name => name.GetString()!).Order(StringComparer.Ordinal)];
            }
        }
        return new(policyIds, annotators);
    }
}

/// <summary>Decides an escalation. It runs on the thread pool; an exception blocks.</summary>
public delegate ValueTask<ApprovalResolution> ApprovalResolver(
    InterventionPoint interventionPoint, InterventionPointResult result, CancellationToken cancellationToken);

/// <summary>An approver's answer, bound to one action by its identity.</summary>
public sealed record ApprovalResolution(ApprovalOutcome Outcome, JsonElement? Handle = null, string? ActionIdentity = null)
{
    /// <summary>Who answered, for the audit log.</summary>
    public string? Approver { get; init; }

    /// <summary>Approves the action with this identity.</summary>
    public static ApprovalResolution Allow(string? actionIdentity) => new(ApprovalOutcome.Allow, null, actionIdentity);

    /// <summary>Refuses the action.</summary>
    public static ApprovalResolution Deny() => new(ApprovalOutcome.Deny);

    /// <summary>Puts off the action with this identity.</summary>
    public static ApprovalResolution Suspend(JsonElement? handle = null, string? actionIdentity = null) => new(ApprovalOutcome.Suspend, handle, actionIdentity);
}
