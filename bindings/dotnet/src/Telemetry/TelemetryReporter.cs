using System.Diagnostics;

namespace AgentControlSpecification;

/// <summary>Forwards events to a sink. Nothing that fails here reaches the caller.</summary>
internal sealed class TelemetryReporter(ITelemetrySink sink, IAgentControlRuntime source)
{
    public static void Try(Action action)
    {
        try
        {
            action();
        }
        catch (Exception failure)
        {
            Trace.TraceWarning("libacs telemetry failed with {0}.", failure.GetType().FullName);
        }
    }

    public async ValueTask<InterventionPointResult> EvaluateAsync(IWireRuntime runtime, WireRequest request, CancellationToken cancellationToken)
    {
        var started = Stopwatch.GetTimestamp();
        var result = await runtime.EvaluateAsync(request, cancellationToken).ConfigureAwait(false);
        if (!Forward(result.Events, request))
        {
            Report(request.Point, request.Mode, result, Stopwatch.GetElapsedTime(started));
        }
        return result;
    }

    /// <summary>Emits the events that came with an answer, and returns whether any list came.</summary>
    public bool Forward(JsonElement? events, WireRequest? request = null)
    {
        if (events is not { ValueKind: JsonValueKind.Array } list)
        {
            return false;
        }
        foreach (var shaped in list.EnumerateArray())
        {
            Try(() => sink.Emit(TelemetryEvent.Read(shaped, request)));
        }
        return true;
    }

    /// <summary>Reports a result that came without events.</summary>
    public void Report(InterventionPoint point, EnforcementMode mode, InterventionPointResult result, TimeSpan duration) => Try(() =>
    {
        var labels = (source as IPolicyLabelSource)?.PolicyLabels();
        var (policyId, annotators) = (labels?.PolicyIds.GetValueOrDefault(point.ToWireName()), labels?.Annotators.GetValueOrDefault(point.ToWireName()));
        var digest = (source as NativeAgentControlRuntime)?.PolicyDigest ?? result.PolicyDigest;
        // A refusal is shaped here, since its cause may be a server that is down, on a host without the library.
        sink.Emit(!result.IsRefusal ? TelemetryEvent.Of(point, mode, result, duration.TotalMilliseconds, policyId, annotators, digest) : new(
            TelemetryEventType.Decision, point, Decision.Deny, result.Verdict.Reason, Reasons.Prefix.TrimEnd(':'), policyId, annotators, mode, duration.TotalMilliseconds,
            Metadata: digest is null ? null : new Dictionary<string, string> { ["policy_digest"] = digest }));
    });
}
