using System.Collections.Concurrent;
using System.Diagnostics;
using System.Diagnostics.Metrics;

namespace AgentControlSpecification;

/// <summary>Receives events, from several threads at once. An exception is traced and changes no verdict.</summary>
public interface ITelemetrySink
{
    /// <summary>Takes one event.</summary>
    void Emit(TelemetryEvent telemetryEvent);

    /// <summary>Writes out what is buffered.</summary>
    void ForceFlush() { }

    /// <summary>Flushes and releases what the sink holds.</summary>
    void Shutdown() { }
}

/// <summary>Keeps events in memory, for tests.</summary>
public sealed class InMemoryTelemetrySink : ITelemetrySink
{
    private readonly ConcurrentQueue<TelemetryEvent> events = new();

    /// <summary>A copy of the events so far.</summary>
    public IReadOnlyList<TelemetryEvent> Events => [.. events];

    /// <summary>Forgets the events.</summary>
    public void Clear() => events.Clear();

    /// <inheritdoc/>
    public void Emit(TelemetryEvent telemetryEvent) => events.Enqueue(telemetryEvent);

    /// <inheritdoc/>
    public void ForceFlush() { }

    /// <inheritdoc/>
    public void Shutdown() { }
}

/// <summary>Writes a line of JSON for each event, by default to standard output.</summary>
public sealed class JsonStdoutTelemetrySink(TextWriter? writer = null) : ITelemetrySink
{
    private readonly TextWriter? given = writer is null ? null : TextWriter.Synchronized(writer);

    /// <inheritdoc/>
    public void Emit(TelemetryEvent telemetryEvent) => (given ?? Console.Out).WriteLine(telemetryEvent.ToJsonString());

    /// <inheritdoc/>
    public void ForceFlush() => (given ?? Console.Out).Flush();

    /// <inheritdoc/>
    public void Shutdown() => ForceFlush();
}

/// <summary>Sends events to several sinks. One that fails does not stop the others.</summary>
public sealed class MultiSink(IEnumerable<ITelemetrySink> sinks) : ITelemetrySink
{
    /// <summary>Combines the given sinks.</summary>
    public MultiSink(params ITelemetrySink[] sinks) : this(sinks.AsEnumerable())
    {
    }

    /// <summary>The sinks, in the order that they are called.</summary>
    public IReadOnlyList<ITelemetrySink> Sinks { get; } = [.. sinks];

    /// <inheritdoc/>
    public void Emit(TelemetryEvent telemetryEvent) => ForEach(sink => sink.Emit(telemetryEvent));

    /// <inheritdoc/>
    public void ForceFlush() => ForEach(sink => sink.ForceFlush());

    /// <inheritdoc/>
    public void Shutdown() => ForEach(sink => sink.Shutdown());

    private void ForEach(Action<ITelemetrySink> action)
    {
        foreach (var sink in Sinks)
        {
            TelemetryReporter.Try(() => action(sink));
        }
    }
}

/// <summary>Counts and times decisions on a <see cref="Meter"/>, which OpenTelemetry exports with <c>AddMeter</c>.</summary>
public sealed class OtelMetricsTelemetrySink : ITelemetrySink, IDisposable
{
    /// <summary>The meter's default name.</summary>
    public const string DefaultOtelMeterName = "agent_control_specification";

    private readonly Meter meter;
    private readonly Dictionary<Decision, Counter<double>> counters;
    private readonly Histogram<double> duration;

    /// <summary>Creates the meter and its instruments.</summary>
    public OtelMetricsTelemetrySink(string meterName = DefaultOtelMeterName)
    {
        meter = new(meterName);
        counters = Enum.GetValues<Decision>().ToDictionary(
            decision => decision, decision => meter.CreateCounter<double>($"acs_intervention_{decision.ToWireName()}_total"));
        duration = meter.CreateHistogram<double>("acs_intervention_duration_ms");
    }

    /// <summary>The meter's name.</summary>
    public string MeterName => meter.Name;

    /// <inheritdoc/>
    public void Emit(TelemetryEvent telemetryEvent)
    {
        if (telemetryEvent is not { EventType: TelemetryEventType.Decision, Decision: { } decision } || !(counters[decision].Enabled || duration.Enabled))
        {
            return;
        }
        // No operation is called: on a remote runtime, each metric would wait for the server.
        var tags = new TagList();
        foreach (var (name, value) in telemetryEvent.ToDictionary())
        {
            if (Generated.AttributeNames.Contains(name) && (value is IEnumerable<string> items ? string.Join(',', items) : value) is string { Length: > 0 } text)
            {
                tags.Add(name, text);
            }
        }
        counters[decision].Add(1, tags);
        if (telemetryEvent.DurationMs is { } milliseconds)
        {
            duration.Record(milliseconds, tags);
        }
    }

    /// <summary>Does nothing: the listener decides when to export.</summary>
    public void ForceFlush() { }

    /// <inheritdoc/>
    public void Shutdown() => Dispose();

    /// <summary>Releases the meter.</summary>
    public void Dispose() => meter.Dispose();
}
