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
        if (result.Events is { ValueKind: JsonValueKind.Array } events)
        {
            foreach (var shaped in events.EnumerateArray())
            {
                Try(() => sink.Emit(TelemetryEvent.Read(shaped, request.Point, request.Mode)));
            }
        }
        else
        {
            Report(request.Point, request.Mode, result, Stopwatch.GetElapsedTime(started));
        }
        return result;
    }

    public void Report(InterventionPoint point, EnforcementMode mode, InterventionPointResult result, TimeSpan duration) => Try(() =>
    {
        var labels = (source as IPolicyLabelSource)?.PolicyLabels();
        sink.Emit(TelemetryEvent.FromResult(
            point, mode, result, duration.TotalMilliseconds,
            labels?.PolicyIds.GetValueOrDefault(point.ToWireName()),
            labels?.Annotators.GetValueOrDefault(point.ToWireName()),
            (source as NativeAgentControlRuntime)?.PolicyDigest));
    });
}
