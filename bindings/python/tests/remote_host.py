"""A host that uses every flow against the server in its first argument, with no library."""

import asyncio
import json
import sys

from agent_control_specification import (
    AgentControl,
    AgentControlBlocked,
    AgentControlError,
    AgentControlSuspended,
    ApprovalOutcome,
    ApprovalResolution,
    HttpRuntimeClient,
    InMemoryTelemetrySink,
    LabelTracker,
    OtelMetricsTelemetrySink,
    action_identity,
    run_model_stream,
)


class Counts(list):
    """Stands in for a meter provider, so that the host needs nothing installed."""

    def get_meter(self, name):
        return self

    create_counter = create_histogram = get_meter

    def add(self, amount, attributes):
        self.append(attributes["decision"])

    def record(self, amount, attributes):
        pass


def echo(value):
    return value


async def main(url):
    seen, sink, counts = {}, InMemoryTelemetrySink(), Counts()
    try:
        action_identity({})
    except AgentControlError as error:
        seen["library"] = str(error).split()[:2]
    sinks = [sink, OtelMetricsTelemetrySink(meter_provider=counts)]
    control = AgentControl(HttpRuntimeClient(url), telemetry_sink=sinks)

    tracker = LabelTracker()
    tracked = control.with_label_tracker(tracker)
    call = await tracked.run_tool("t", {"pin": "1"}, echo, approval_resolver=approve)
    seen["approved and transformed"] = call.value
    seen["labels"] = call.post_tool_call_result.policy_input["snapshot"]["ifc"]["source_labels"]
    seen["events"], seen["metrics"] = [event.decision for event in sink.events], list(counts)

    try:
        await control.run_tool("t", {"pin": "1"}, echo, approval_resolver=suspend)
    except AgentControlSuspended as pending:
        approval = ApprovalResolution.allow(pending.result.action_identity)
        seen["resumed"] = (await tracked.resume(pending.record, approval, echo)).value

    chunks = [{"choices": [{"index": 0, "delta": {"content": "secret"}, "finish_reason": "stop"}]}]
    stream = (await run_model_stream(control, {}, lambda _: chunks)).stream
    seen["stream"] = stream[0]["choices"][0]["delta"]["content"]

    try:
        await control.run("x", echo)
    except AgentControlBlocked as blocked:
        seen["unbound"] = blocked.result.verdict.reason
    skipping = AgentControl(control.runtime_client, unbound_points="skip")
    seen["skipped"] = (await skipping.run("x", echo)).value

    await control.evaluate_intervention_point("input", {"input": object()})
    seen["refusal"] = sink.events[-1].reason_code
    print(json.dumps(seen))


def approve(point, result):
    return ApprovalOutcome.ALLOW


def suspend(point, result):
    return ApprovalOutcome.SUSPEND


asyncio.run(main(sys.argv[1]))
