import asyncio
import contextvars
import threading

import pytest
from test_api04 import policy

from agent_control_spec import AsyncAcsInterceptor, AsyncAcsLoopMismatchError

CALLER = contextvars.ContextVar("caller", default="nobody")


class Gate:
    """A policy that gives its target as its reason, once the gate is open."""

    def __init__(self, **options):
        self.open = threading.Event()
        active = policy(policy_dispatcher=self)
        self.interceptor = AsyncAcsInterceptor(active, max_concurrency=1, **options)

    def evaluate(self, invocation):
        assert self.open.wait(60)
        target = invocation["input"]["policy_target"]["value"]
        return {"decision": "allow", "reason": target, "message": CALLER.get()}

    async def start(self, *targets):
        contexts = [{"interception_point": "input", "target": target} for target in targets]
        tasks = [asyncio.create_task(self.interceptor.intercept(context)) for context in contexts]
        await asyncio.sleep(0)
        return tasks


async def reasons(tasks):
    verdicts = await asyncio.gather(*tasks)
    return [verdict.reason.removeprefix("runtime_error:acs_async_") for verdict in verdicts]


async def test_calls_wait_in_order_up_to_a_limit():
    CALLER.set("me")
    gate = Gate(on_saturation="wait", max_pending=3)
    tasks = await gate.start("a", "b", "gone", "c", "d")
    assert (gate.interceptor.in_flight, gate.interceptor.waiting) == (1, 3)
    tasks.pop(2).cancel()
    gate.open.set()
    assert await reasons(tasks) == ["a", "b", "c", "capacity_exceeded"]
    assert (tasks[0].result().message, tasks[3].result().decision) == ("me", "deny")
    assert (gate.interceptor.in_flight, gate.interceptor.waiting) == (0, 0)


@pytest.mark.parametrize(
    ("saturation", "cause"), [("reject", "capacity_exceeded"), ("wait", "admission_timeout")]
)
async def test_a_cancelled_call_keeps_its_slot_until_its_thread_is_done(saturation, cause):
    gate = Gate(on_saturation=saturation, admission_timeout=0.01)
    async with gate.interceptor:
        (await gate.start("a"))[0].cancel()
        assert await reasons(await gate.start("b")) == [cause]
        gate.open.set()
    assert gate.interceptor.in_flight == 0


async def test_closing_denies_the_waiting_and_awaits_the_running():
    gate = Gate(on_saturation="wait")
    running, waiting = await gate.start("a", "b")
    closing = asyncio.create_task(gate.interceptor.aclose())
    assert await reasons([waiting, *await gate.start("c")]) == ["closed", "closed"]
    assert not closing.done()
    gate.open.set()
    await closing
    assert await reasons([running]) == ["a"]


async def test_an_unbound_point_is_allowed_only_in_that_scope_and_while_open():
    context = {"interception_point": "pre_tool_call"}
    strict, lax = (
        AsyncAcsInterceptor(policy()),
        AsyncAcsInterceptor(policy(), scope="bound_points_only"),
    )
    assert (await strict.intercept(context)).decision == "deny"
    assert (await lax.intercept(context)).reason == "acs_point_unbound"
    with pytest.raises(ValueError, match="pre_tool"):
        await lax.intercept({"interception_point": "pre_tool"})
    await lax.aclose()
    assert (await lax.intercept(context)).decision == "deny"


def test_it_belongs_to_one_event_loop():
    interceptor, context = (
        AsyncAcsInterceptor(policy()),
        {"interception_point": "input", "target": 1},
    )
    assert asyncio.run(interceptor.intercept(context)).decision == "allow"
    with pytest.raises(AsyncAcsLoopMismatchError):
        asyncio.run(interceptor.intercept(context))
    interceptor.close()
    assert interceptor.closed


@pytest.mark.parametrize(
    "option", [{"max_concurrency": 0}, {"max_pending": True}, {"admission_timeout": float("inf")}]
)
def test_a_bad_number_is_refused(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        AsyncAcsInterceptor(policy(), **option)
