namespace AgentControlSpecification;

/// <summary>A runtime that speaks the library's JSON, so a snapshot is written once and never parsed here.</summary>
internal interface IWireRuntime
{
    ValueTask<InterventionPointResult> EvaluateAsync(WireRequest request, CancellationToken cancellationToken);

    /// <summary>Gives the enforcement machine one event.</summary>
    /// <exception cref="UnreadableValueException">The request has no JSON form, or the machine refused it.</exception>
    /// <exception cref="RefusalException">The machine gave no answer.</exception>
    ValueTask<FlowAnswer> StepAsync(FlowRequest request, CancellationToken cancellationToken);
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
        // It may hand on a result of ours, with another verdict.
        return result with { IsRefusal = false, Events = null };
    }

    public ValueTask<FlowAnswer> StepAsync(FlowRequest request, CancellationToken cancellationToken)
    {
        try
        {
            NativeLoader.EnsureLoaded();
        }
        catch (InvalidOperationException failure)
        {
            throw new RefusalException(failure.Message, Reasons.PolicyInvocationFailed);
        }
        var json = WireJson.Write(request with { HostEvaluates = true });
        using var answer = RuntimeHandle.None.Call("flow"u8, json);
        return new(FlowAnswer.Read(answer.Span, json, waited: false));
    }
}
