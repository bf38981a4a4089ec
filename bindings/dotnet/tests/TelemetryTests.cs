internal static class TelemetryTests
{
    public static async Task EachEvaluationGivesOneDecisionWithTheDigest()
    {
        var sink = new InMemoryTelemetrySink();
        var control = new Script().Control(sink: sink);
        var run = await control.RunAsync<int, int>(1, Echo);
        await control.EvaluateInputAsync(double.NaN);
        await control.EvaluateOutputAsync(Json("""{"a":1,"a":2}"""));
        Equal(
            "Input Allow, Output Allow, Input Deny, Output Deny",
            string.Join(", ", sink.Events.Select(found => $"{found.InterventionPoint} {found.Decision}")));
        Equal(("p", run.InputResult.ActionIdentity), (sink.Events[0].PolicyId, sink.Events[0].ActionIdentity));
        Contains("sha256:", sink.Events.Select(found => found.Metadata["policy_digest"]).Distinct().Single());
    }

    public static async Task WhatBlocksAfterAnEvaluationHasNoEvent()
    {
        var sink = new InMemoryTelemetrySink();
        var control = new Script().Control(Script.Manifest(without: "output"), sink: sink);
        await Blocked("intervention_point_unknown", control.RunAsync<int, int>(1, MustNotRun));
        True(sink.Events is [{ InterventionPoint: InterventionPoint.Input }]);
    }

    public static async Task AValueThatNoPolicyCouldSeeHasAnEvent()
    {
        var sink = new InMemoryTelemetrySink();
        var control = new Script().Control(sink: sink);
        await Blocked("request_invalid", control.RunAsync<double, double>(double.NaN, MustNotRun));
        await Blocked("streaming_unsupported", control.RunModelStreamAsync(0, (_, _) => new ValueTask<byte[]>([0xFF])));
        Equal("Input Deny, PreModelCall Allow, PostModelCall Deny", string.Join(", ", sink.Events.Select(found => $"{found.InterventionPoint} {found.Decision}")));
    }

    public static async Task NoEventOfAnyKindHoldsContent()
    {
        var (sink, lines) = (new InMemoryTelemetrySink(), new StringWriter());
        static ValueTask<JsonElement> Answer(string? json) => json is null ? throw new IOException("MARKER") : new(Json(json));
        const string transform = """
            {"decision":"transform","reason":"has MARKER","message":"MARKER","transform":{"path":"$policy_target","value":"MARKER"},
             "evidence":{"verification_pointers":{"log":"MARKER"}}}
            """;
        foreach (var (annotation, verdict) in new[] { ("\"MARKER\"", transform), ("\"MARKER\"", null), (null, null) })
        {
            using var control = AgentControl.FromNative(
                Annotated, [sink, new JsonStdoutTelemetrySink(lines)], new Annotator((_, _) => Answer(annotation)), new Policy(_ => Answer(verdict)), perfTelemetry: PerfTelemetry.Full);
            await control.EvaluateInputAsync("MARKER", new Dictionary<string, object?> { ["MARKER"] = "MARKER" });
        }
        True(sink.Events.Select(found => found.EventType).ToHashSet().SetEquals(Enum.GetValues<TelemetryEventType>()));
        Omits("MARKER", lines.ToString());
        var written = lines.ToString().Split('\n', StringSplitOptions.RemoveEmptyEntries);
        Equal(sink.Events.Count, written.Length);
        True(written.All(line => Json(line).EnumerateObject().Count() == 13));
    }

    public static async Task AFailingSinkChangesNothing()
    {
        var later = new InMemoryTelemetrySink();
        Equal(1, (await new Script().Control(sink: new Failing()).RunAsync<int, int>(1, Echo)).Value);
        Equal(1, (await new Script().Control(sink: new MultiSink(new Failing(), later)).RunAsync<int, int>(1, Echo)).Value);
        Equal(2, later.Events.Count);
    }

    public static async Task MetricsReachAMeterListener()
    {
        using var measured = new Measurements();
        using var sink = new OtelMetricsTelemetrySink();
        using var control = AgentControl.FromNative(
            Script.Manifest(), policyDispatcher: new Script { ["input"] = Deny }, perfTelemetry: PerfTelemetry.Full, telemetrySink: sink);
        await control.EvaluateInputAsync(1);
        SameJson("""["acs_intervention_deny_total","acs_intervention_duration_ms"]""", measured.Select(found => found.Name));
        Equal(1, measured[0].Value);
        SameJson(
            """{"event_type":"decision","intervention_point":"input","enforcement_mode":"enforce","decision":"deny","reason_code":"no","policy_id":"p"}""",
            measured[0].Tags);
    }

    public static async Task AHostsOwnRuntimeIsReportedToo()
    {
        var sink = new InMemoryTelemetrySink();
        using var inner = new NativeAgentControlRuntime(Annotated, new Annotator((_, _) => new(Json("{}"))));
        var stricter = new HostsRuntime(async request => await inner.EvaluateInterventionPointAsync(request) with { Verdict = new(Decision.Deny, "some prose") });
        await new AgentControl(stricter, telemetrySink: sink).EvaluateInputAsync(1);
        True(sink.Events is [{ Decision: Decision.Deny, ReasonCode: "policy_reason", Annotators: ["scan"] }]);
    }

    public static void ReasonsAreRedacted()
    {
        Equal(("a.b", "policy_reason"), (TelemetryRedaction.SafeReasonCode("a.b"), TelemetryRedaction.SafeReasonCode("a b")));
        Equal(("runtime_error", null), (TelemetryRedaction.ErrorClassFor("runtime_error:x"), TelemetryRedaction.ErrorClassFor("x")));
    }

    private sealed class Failing : ITelemetrySink
    {
        public void Emit(TelemetryEvent telemetryEvent) => throw new IOException();
    }
}
