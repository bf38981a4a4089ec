import asyncio
import contextvars
import sys
import threading
from types import SimpleNamespace

import pytest

from agent_control_specification import AgentControl, ApprovalOutcome
from support import (
    DENY,
    ESCALATE,
    ROOT,
    Action,
    annotated_control,
    blocked,
    control_with,
    explanation,
    manifest,
)

user = contextvars.ContextVar("user")
TOGETHER = ROOT / "tests/golden/together.yaml"


def annotate(name, config, policy_input):
    return [name, config, policy_input["snapshot"], user.get()]


async def annotate_async(*args):
    return annotate(*args)


@pytest.mark.parametrize("dispatch", [annotate, annotate_async, lambda *a: annotate_async(*a)])
async def test_an_annotator_gets_its_arguments_and_the_callers_context(dispatch):
    user.set("ada")
    result = await annotated_control(dispatch).evaluate_intervention_point("input", {"input": 1})
    config = {"type": "classifier", "from": "$policy_target"}
    assert result.policy_input["annotations"] == {"check": ["check", config, {"input": 1}, "ada"]}


async def test_blocking_callbacks_do_not_stall_the_loop():
    loop = asyncio.get_running_loop()

    def after_the_loop_has_run(answer):
        def callback(*_):
            released = threading.Event()
            loop.call_soon_threadsafe(released.set)
            assert released.wait(30)
            return answer

        return callback

    control = annotated_control(
        after_the_loop_has_run({}),
        policy_dispatcher=SimpleNamespace(evaluate=after_the_loop_has_run(ESCALATE)),
        approval_resolver=after_the_loop_has_run(ApprovalOutcome.ALLOW),
    )
    assert (await control.run("x", str.upper)).value == "X"


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("error", [ValueError, SystemExit, StopIteration, asyncio.CancelledError])
async def test_whatever_a_callback_raises_denies(error, is_async):
    def fail(*_):
        raise error("the secret")

    async def fail_async(*_):
        fail()

    callback = fail_async if is_async else fail
    with blocked("annotation_failed") as caught:
        await annotated_control(callback).run("x", Action())
    assert "it raised" in explanation(caught.value)
    assert "the secret" not in explanation(caught.value)
    with blocked("policy_invocation_failed"):
        await control_with(policy_dispatcher=SimpleNamespace(evaluate=callback)).run("x", Action())


async def test_a_failure_names_the_line_that_raised():
    with blocked("annotation_failed") as caught:
        await annotated_control(lambda *_: 1 / 0).run("x", Action())
    line = sys._getframe().f_lineno - 1
    assert f"ZeroDivisionError at {__file__!r}, line {line}" in explanation(caught.value)


@pytest.mark.parametrize("output", [object(), float("inf"), "\ud800"])
async def test_an_annotation_that_is_not_json_denies(output):
    with blocked("annotation_failed"):
        await annotated_control(lambda *_: output).run("x", Action())


async def test_an_annotator_can_report_its_own_timeout():
    def dispatch(*_):
        raise RuntimeError("runtime_error:annotation_timeout: upstream")

    with blocked("annotation_timeout"):
        await annotated_control(dispatch).run("x", Action())


async def test_an_annotator_that_ignores_cancellation_still_times_out():
    released = asyncio.Event()

    async def stubborn(*_):
        try:
            await released.wait()
        except asyncio.CancelledError:
            await released.wait()

    with blocked("annotation_timeout"):
        await annotated_control(stubborn, annotator_timeout_ms=20).run("x", Action())
    released.set()


async def test_cancelling_a_flow_cancels_its_annotator():
    started, cancelled, action = asyncio.Event(), asyncio.Event(), Action()

    async def dispatch(*_):
        started.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    flow = asyncio.ensure_future(annotated_control(dispatch).run("x", action))
    await started.wait()
    flow.cancel()
    with pytest.raises(asyncio.CancelledError):
        await flow
    await cancelled.wait()
    assert action.calls == []


async def test_dispatch_types_leave_other_policies_to_the_library():
    document = manifest()
    document["policies"]["output"] = {"type": "custom", "adapter": "mine"}
    dispatcher = SimpleNamespace(evaluate=Action(DENY))
    control = AgentControl.from_native(document, None, dispatcher, dispatch_types=["custom"])
    with blocked("no", "output"):
        await control.run("x", Action())
    assert [invocation["adapter"] for invocation in dispatcher.evaluate.calls] == ["mine"]


async def test_concurrent_annotators_run_together_and_fail_in_order():
    barrier, failing = threading.Barrier(3), ()

    def dispatch(name, config, policy_input):
        if name != "d":
            barrier.wait(20)
        if name in failing:
            raise ValueError
        return name

    annotator = SimpleNamespace(dispatch=dispatch)
    control = AgentControl.from_path(TOGETHER, annotator, concurrent_annotators=True)
    result = await control.evaluate_intervention_point("input", {"input": 1})
    assert result.verdict.reason == "abcd"
    failing = ("b", "c")
    result = await control.evaluate_intervention_point("input", {"input": 1})
    assert result.diagnostics[0].message.startswith("annotator b:")


async def test_a_failure_cancels_the_annotators_beside_it():
    started, cancelled = asyncio.Semaphore(0), asyncio.Queue()

    async def dispatch(name, config, policy_input):
        if name == "a":
            await started.acquire()
            await started.acquire()
            raise ValueError
        started.release()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.put_nowait(name)

    annotator = SimpleNamespace(dispatch=dispatch)
    control = AgentControl.from_path(TOGETHER, annotator, concurrent_annotators=True)
    result = await control.evaluate_intervention_point("input", {"input": 1})
    assert result.verdict.reason == "runtime_error:annotation_failed"
    async with asyncio.timeout(20):
        assert {await cancelled.get(), await cancelled.get()} == {"b", "c"}
