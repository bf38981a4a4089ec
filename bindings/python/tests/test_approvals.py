import asyncio
import json

import pytest

from agent_control_specification import (
    AgentControl,
    AgentControlSuspended,
    ApprovalOutcome,
    ApprovalResolution,
    run_model_turn,
)
from support import (
    DEMO,
    DENY,
    ESCALATE,
    Action,
    blocked,
    control_with,
    manifest,
    python_command,
    run,
    transform,
)

ASKS = {"input": ESCALATE}


def approve(point, result):
    return ApprovalResolution.allow(result.action_identity)


async def approve_later(point, result):
    await asyncio.sleep(0)
    return approve(point, result)


def suspend(point, result):
    return ApprovalResolution.suspend("ticket", result.action_identity)


async def never(point, result):
    await asyncio.Event().wait()


def with_section(options=None, **section):
    return AgentControl.from_native(manifest(ASKS, approval=section), **(options or {}))


@pytest.mark.parametrize("resolver", [approve, approve_later, lambda *_: ApprovalOutcome.ALLOW])
async def test_an_approved_action_goes_ahead(resolver):
    result = await control_with(ASKS, approval_resolver=resolver).run("x", str.upper)
    assert (result.value, result.input_result.verdict.decision) == ("X", "escalate")


async def test_the_calls_resolver_wins():
    control = control_with(ASKS, approval_resolver=approve)
    with blocked("ask"):
        await control.run("x", Action(), approval_resolver=lambda *_: ApprovalOutcome.DENY)


@pytest.mark.parametrize(
    ("resolver", "reason"),
    [
        (None, "ask"),
        (lambda *_: ApprovalResolution.deny(), "ask"),
        (lambda *_: ApprovalResolution.allow("sha256:other"), "approval_action_mismatch"),
        (lambda *_: ApprovalResolution(ApprovalOutcome.ALLOW), "approval_action_mismatch"),
        (lambda *_: ApprovalResolution.suspend("ticket"), "approval_action_mismatch"),
        (lambda *_: ApprovalResolution("timed_out"), "approval_resolver_failed"),
        (lambda *_: True, "approval_resolver_failed"),
        (lambda *_: "allow", "approval_resolver_failed"),
        (lambda *_: None, "approval_resolver_failed"),
    ],
)
async def test_anything_but_a_matching_approval_blocks(resolver, reason):
    action = Action()
    with blocked(reason, "input"):
        await control_with(ASKS).run("x", action, approval_resolver=resolver)
    assert action.calls == []


async def test_a_resolvers_error_is_the_cause():
    with blocked("approval_resolver_failed") as caught:
        await control_with(ASKS).run("x", Action(), approval_resolver=lambda *_: 1 / 0)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert caught.value.result.verdict.message == "Approval resolver failed closed."
    assert caught.value.result.policy_input["snapshot"] == {"input": "x"}


@pytest.mark.parametrize(
    "tamper",
    [
        lambda args, result: args.update(amount=1.0),
        lambda args, result: args.update(amount=object()),
        lambda args, result: result.policy_input["snapshot"].update(input=2),
        lambda args, result: result.policy_input["snapshot"].update(input=object()),
    ],
)
async def test_a_change_while_approval_is_pending_blocks(tamper):
    args, action = {"amount": 1}, Action()

    def resolver(point, result):
        tamper(args, result)
        return approve(point, result)

    with blocked("approval_action_mismatch"):
        await control_with(ASKS).run(args, action, approval_resolver=resolver)
    assert action.calls == []


async def test_the_manifest_names_a_registered_resolver():
    section = {"default_resolver": "desk", "fatigue_threshold": 3}
    control = with_section({"approval_resolvers": {"desk": approve, "other": never}}, **section)
    assert (await control.run("x", str.upper)).value == "X"
    assert control.runtime_client.approval == section
    with blocked("approval_resolver_missing"):
        await with_section(**section).run("x", Action())


async def suspended_tool(control, name="refund", args=None):
    with pytest.raises(AgentControlSuspended) as caught:
        await control.run_tool(name, args or {"amount": 250}, Action(), approval_resolver=suspend)
    assert caught.value.handle == "ticket"
    record = json.loads(json.dumps(caught.value.record))
    return record, ApprovalResolution.allow(caught.value.result.action_identity)


async def test_a_record_resumes_in_another_process():
    args = {"amount": 2**64 + 1, "fee": 1.0}
    record, approval = await suspended_tool(AgentControl.from_path(DEMO), args=args)
    source = """
        import json
        from agent_control_specification import AgentControl, ApprovalResolution, run_sync
        control, record = AgentControl.from_path(sys.argv[1]), json.loads(sys.argv[2])
        approval = ApprovalResolution.allow(sys.argv[3])
        print(run_sync(control.resume(record, approval, lambda args: args | {"card": "1"})).value)
    """
    output = run(python_command(source, DEMO, json.dumps(record), approval.action_identity))
    assert output.strip() == str(args | {"card": "[hidden]"})


async def test_a_record_approves_nothing_else():
    control, action = control_with({"pre_tool_call": ESCALATE}), Action()
    record, approval = await suspended_tool(control)
    other_record, _ = await suspended_tool(control, args={"amount": 999})
    edited = record | {"policy_input": record["policy_input"].replace("250", "999")}
    changed_policy = control_with({"pre_tool_call": ESCALATE, "output": DENY})
    for runtime, given, resolution in [
        (control, edited, approval),
        (control, other_record, approval),
        (changed_policy, record, approval),
        (control, record, ApprovalResolution(ApprovalOutcome.ALLOW)),
    ]:
        with blocked("approval_action_mismatch"):
            await runtime.resume(given, resolution, action)
    with blocked("ask"):
        await control.resume(record, ApprovalResolution.deny(), action)
    with pytest.raises(TypeError, match="needs execute"):
        await control.resume(record, approval)
    assert action.calls == []


async def test_the_outcome_of_a_resumed_action_is_judged():
    control = control_with({"pre_tool_call": ESCALATE, "post_tool_call": transform("", "clean")})
    resumed = await control.resume(*await suspended_tool(control), Action())
    assert (resumed.value, resumed.intervention_point) == ("clean", "pre_tool_call")
    assert resumed.post_result.policy_input["snapshot"] == {
        "tool_call": {"name": "refund", "args": {"amount": 250}},
        "tool_result": "done",
    }


async def test_a_resumed_turn_builds_its_request_and_selects_its_output():
    control, action = control_with(ASKS), Action({"text": "reply"})
    with pytest.raises(AgentControlSuspended) as caught:
        await run_model_turn(control, "hi", action, approval_resolver=suspend)
    resumed = await control.resume(
        caught.value.record,
        approve("input", caught.value.result),
        action,
        build_request=lambda text: {"prompt": text},
        select_output=lambda response: response["text"],
    )
    assert (action.calls, resumed.value) == ([{"prompt": "hi"}], "reply")
    assert resumed.post_result.policy_input["intervention_point"] == "output"
