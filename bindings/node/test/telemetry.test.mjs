import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import { metrics } from "@opentelemetry/api";
import { MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import * as libacs from "libacs";
import { operate } from "../lib/native.js";
import { ALLOW, DENY, scripted, transform } from "./support.mjs";

const { AgentControl, InMemoryTelemetrySink, JsonStdoutTelemetrySink, OtelMetricsTelemetrySink } = libacs;
const judge = (control, input = 1) => control.evaluateInterventionPoint("input", { input });

test("a decision is one line of JSON, with the digest of what decided", async () => {
  const lines = [];
  const { control } = scripted(
    { input: DENY },
    { telemetrySink: new JsonStdoutTelemetrySink({ write: (line) => lines.push(line) }) },
  );
  const result = await judge(control);
  assert.equal(lines.length, 1);
  const event = JSON.parse(lines[0]);
  assert.ok(event.duration_ms > 0);
  const expected = {
    event_type: "decision",
    intervention_point: "input",
    decision: "deny",
    reason_code: "no",
    error_class: null,
    policy_id: "p",
    annotators: [],
    enforcement_mode: "enforce",
    duration_ms: event.duration_ms,
    evidence_artefact: null,
    evidence_verification_pointer_keys: [],
    action_identity: result.actionIdentity,
    metadata: { policy_digest: control.runtimeClient.describe().policy_digest },
  };
  assert.equal(lines[0], `${JSON.stringify(expected)}\n`);
});

test("all seven kinds of event occur, and none holds content", async () => {
  const telemetrySink = new InMemoryTelemetrySink();
  const failOn = (wanted, step) => {
    if (step === wanted) throw new Error("MARKER");
  };
  const verdict = {
    ...transform("", "MARKER"),
    reason: "because of MARKER",
    message: "MARKER",
    result_labels: ["MARKER"],
    evidence: { verification_pointers: { log: "MARKER" } },
  };
  const annotatorDispatcher = {
    dispatch: (_, __, { snapshot }) => failOn("annotator", snapshot.input.step) ?? "MARKER",
  };
  const { control } = scripted(
    { input: ({ snapshot }) => failOn("policy", snapshot.input.step) ?? verdict },
    { telemetrySink, perfTelemetry: libacs.PerfTelemetry.Full, annotatorDispatcher },
    { annotator: { type: "classifier" } },
  );
  for (const step of ["none", "annotator", "policy"]) await judge(control, { step, MARKER: "MARKER" });
  await judge(control, { MARKER: NaN });
  await control.evaluateInterventionPoint("MARKER", { MARKER: 1 }, "MARKER");
  await control.evaluateInterventionPoint("MARKER", { MARKER: NaN }, "MARKER");
  await assert.rejects(control.run({ MARKER: NaN }, String));
  const kinds = telemetrySink.events.map((event) => event.eventType);
  assert.deepEqual(new Set(kinds), new Set(Object.values(libacs.TelemetryEventType)));
  assert.equal(kinds.filter((kind) => kind === "decision").length, 7);
  assert.doesNotMatch(JSON.stringify(telemetrySink.events), /MARKER/);
});

test("a failing sink changes no verdict and stops no other sink", async () => {
  const kept = new InMemoryTelemetrySink();
  const throwing = { emit: () => assert.fail("MARKER") };
  const rejecting = { emit: () => Promise.reject(new Error("MARKER")) };
  const warned = once(process, "warning");
  const { control } = scripted({}, { telemetrySink: [throwing, rejecting, kept] });
  assert.equal((await judge(control)).verdict.decision, "allow");
  assert.equal(kept.events.length, 1);
  assert.equal((await warned)[0].message, "a telemetry sink failed with AssertionError");
});

test("events are asked for only with a sink, and a custom client's results get one too", async () => {
  const asked = [];
  const client = {
    evaluateInterventionPoint: (request) => (
      asked.push(request.telemetry),
      { verdict: { ...ALLOW, reason: "some prose" } }
    ),
    policyLabels: () => ({ input: { policy_id: "mine", annotators: ["b", "a"] } }),
  };
  const telemetrySink = new InMemoryTelemetrySink();
  await judge(new AgentControl(client));
  await judge(new AgentControl(client, { telemetrySink }));
  assert.deepEqual(asked, [undefined, true]);
  const { reasonCode, policyId, annotators } = telemetrySink.events[0].toObject();
  assert.deepEqual([reasonCode, policyId, annotators], ["policy_reason", "mine", ["a", "b"]]);
  assert.deepEqual(
    [libacs.safeReasonCode(undefined), libacs.errorClassFor("runtime_error:x")],
    [null, "runtime_error"],
  );
});

test("a refusal's event and an event's attributes, which are made without the library, are what it would make", async () => {
  const memory = new InMemoryTelemetrySink();
  const counted = [];
  const meter = {
    createCounter: () => ({ add: (_, attributes) => counted.push(attributes) }),
    createHistogram: () => ({ record() {} }),
  };
  const telemetrySink = [memory, new OtelMetricsTelemetrySink(undefined, { meterProvider: { getMeter: () => meter } })];
  const evidence = { artefact: "report", verification_pointers: { b: "1", a: "2" } };
  const options = { telemetrySink, annotatorDispatcher: { dispatch: () => 1 } };
  const { control } = scripted({ input: { ...DENY, evidence } }, options, { annotator: { type: "classifier" } });
  const digest = control.runtimeClient.describe().policy_digest;
  for (const [point, mode, ...labels] of [
    ["input", "enforce", "p", ["a"]],
    ["other", "other", undefined, undefined],
  ]) {
    const result = await control.evaluateInterventionPoint(point, { input: NaN }, mode);
    const event = memory.events.at(-1);
    assert.deepEqual(event, libacs.TelemetryEvent.fromResult(point, mode, result, event.durationMs, ...labels, digest));
  }
  await judge(control);
  assert.deepEqual(
    counted,
    memory.events.map((event) => operate("telemetry_attributes", event.toJSON()).attributes),
  );
});

class Reader extends MetricReader {
  async onForceFlush() {}
  async onShutdown() {}
}

for (const global of [false, true]) {
  test(`OpenTelemetry gets counts and durations through ${global ? "a later global" : "a given"} provider`, async () => {
    const reader = new Reader();
    const meterProvider = new MeterProvider({ readers: [reader] });
    const telemetrySink = new OtelMetricsTelemetrySink(undefined, global ? {} : { meterProvider });
    if (global) metrics.setGlobalMeterProvider(meterProvider);
    const { control } = scripted({ input: ({ snapshot }) => snapshot.input }, { telemetrySink, perfTelemetry: 2 });
    for (const verdict of [ALLOW, DENY, DENY]) await judge(control, verdict);
    await telemetrySink.forceFlush();

    const [scope] = (await reader.collect()).resourceMetrics.scopeMetrics;
    const points = Object.fromEntries(scope.metrics.map((metric) => [metric.descriptor.name, metric.dataPoints]));
    assert.equal(scope.scope.name, "agent_control_specification");
    assert.equal(points.acs_intervention_allow_total[0].value, 1);
    assert.equal(points.acs_intervention_deny_total[0].value, 2);
    assert.deepEqual(
      points.acs_intervention_duration_ms.map((point) => point.value.count),
      [1, 2],
    );
    assert.deepEqual(points.acs_intervention_deny_total[0].attributes, {
      event_type: "decision",
      intervention_point: "input",
      enforcement_mode: "enforce",
      decision: "deny",
      reason_code: "no",
      policy_id: "p",
    });
  });
}
