namespace AgentControlSpecification;

/// <summary>A runtime that speaks the library's JSON, so a snapshot is written once and never parsed here.</summary>
internal interface IWireRuntime
{
    ValueTask<InterventionPointResult> EvaluateAsync(WireRequest request, CancellationToken cancellationToken);

    /// <summary>Returns the current description. A failure is an <see cref="InvalidOperationException"/>.</summary>
    ValueTask<RuntimeDescription> DescribeAsync(CancellationToken cancellationToken);

    /// <summary>Returns the answer of a host operation. A failure is an <see cref="InvalidOperationException"/>.</summary>
    ValueTask<JsonElement> CallAsync(string operation, object arguments, CancellationToken cancellationToken) => new(Operations.Call(operation, arguments));
}

internal readonly record struct WireRequest(InterventionPoint Point, object? Snapshot, EnforcementMode Mode, bool WantsEvents = false)
{
    public static WireRequest From(InterventionPointRequest request) => new(request.InterventionPoint, request.Snapshot, request.Mode);

    /// <summary>Returns the request's JSON, or throws <see cref="UnreadableValueException"/>.</summary>
    public byte[] ToJson(bool includePolicyInput = false) => WireJson.Write((request: this, includePolicyInput), static (writer, state) =>
    {
        writer.WriteStartObject();
        writer.WriteString("intervention_point"u8, state.request.Point.ToWireName());
        if (state.request.Mode != EnforcementMode.Enforce)
        {
            writer.WriteString("mode"u8, state.request.Mode.ToWireName());
        }
        if (state.request.WantsEvents)
        {
            writer.WriteBoolean("telemetry"u8, true);
        }
        if (state.includePolicyInput)
        {
            writer.WriteBoolean("include_policy_input"u8, true);
        }
        writer.WritePropertyName("snapshot"u8);
        HostJson.Write(writer, state.request.Snapshot);
        writer.WriteEndObject();
    });
}

/// <summary>What the describe operation gives. A runtime written by the host has no points here.</summary>
internal sealed record RuntimeDescription(
    Dictionary<string, PointDescription>? Points = null,
    JsonElement? Approval = null,
    string? PolicyDigest = null,
    StreamingLimits? Limits = null)
{
    public static readonly RuntimeDescription Unknown = new();
}

internal sealed record PointDescription(string PolicyId, string[]? Annotators);

/// <summary>Fits a runtime written by the host to <see cref="IWireRuntime"/>.</summary>
internal sealed class HostRuntime(IAgentControlRuntime runtime) : IWireRuntime
{
    public async ValueTask<InterventionPointResult> EvaluateAsync(WireRequest request, CancellationToken cancellationToken)
    {
        JsonElement snapshot;
        try
        {
            snapshot = FrozenJson.Of(request.Snapshot).Element;
        }
        catch (UnreadableValueException problem)
        {
            return problem.Refusal;
        }
        var result = await runtime.EvaluateInterventionPointAsync(new(request.Point, snapshot, request.Mode), cancellationToken).ConfigureAwait(false);
        // It may hand on a result of ours, after waiting or with another verdict.
        return result with { Immediate = false, IsRefusal = false, Events = null };
    }

    public ValueTask<RuntimeDescription> DescribeAsync(CancellationToken cancellationToken) => new(RuntimeDescription.Unknown);
}
