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
            Warn(failure);
        }
    }

    public async ValueTask<InterventionPointResult> EvaluateAsync(IWireRuntime runtime, WireRequest request, CancellationToken cancellationToken)
    {
        var started = Stopwatch.GetTimestamp();
        var result = await runtime.EvaluateAsync(request, cancellationToken).ConfigureAwait(false);
        if (result.Events is { ValueKind: JsonValueKind.Array } events)
        {
            foreach (var shaped in events.EnumerateArray())
            {
                Try(() => sink.Emit(TelemetryEvent.Read(shaped, request.Point, request.Mode)));
            }
        }
        else if (result.IsRefusal)
        {
            ReportRefusal(request.Point, request.Mode, result, Stopwatch.GetElapsedTime(started));
        }
        else
        {
            await ReportAsync(runtime, request, result, Stopwatch.GetElapsedTime(started), cancellationToken).ConfigureAwait(false);
        }
        return result;
    }

    /// <summary>Reports a deny with a reserved reason. It calls no operation, since the cause may be a server that is down.</summary>
    public void ReportRefusal(InterventionPoint point, EnforcementMode mode, InterventionPointResult refusal, TimeSpan duration) => Try(() =>
    {
        var (policyId, annotators, digest) = Names(point);
        sink.Emit(new(
            TelemetryEventType.Decision, point, Decision.Deny, refusal.Verdict.Reason, Reasons.ErrorClass, policyId, annotators, mode, duration.TotalMilliseconds,
            Metadata: digest is null ? null : new Dictionary<string, string> { ["policy_digest"] = digest }));
    });

    private static void Warn(Exception failure) => Trace.TraceWarning("libacs telemetry failed with {0}.", failure.GetType().FullName);

    private async ValueTask ReportAsync(IWireRuntime runtime, WireRequest request, InterventionPointResult result, TimeSpan duration, CancellationToken cancellationToken)
    {
        try
        {
            var (policyId, annotators, digest) = Names(request.Point);
            var arguments = TelemetryEvent.Arguments(request.Point, request.Mode, result, duration.TotalMilliseconds, policyId, annotators, digest ?? result.PolicyDigest);
            sink.Emit(TelemetryEvent.Read(await runtime.CallAsync("telemetry_event", arguments, cancellationToken).ConfigureAwait(false), request.Point, request.Mode));
        }
        catch (Exception failure)
        {
            Warn(failure);
        }
    }

    private (string? PolicyId, IReadOnlyList<string>? Annotators, string? PolicyDigest) Names(InterventionPoint point)
    {
        var labels = (source as IPolicyLabelSource)?.PolicyLabels();
        return (
            labels?.PolicyIds.GetValueOrDefault(point.ToWireName()),
            labels?.Annotators.GetValueOrDefault(point.ToWireName()),
            (source as NativeAgentControlRuntime)?.PolicyDigest);
    }
}
