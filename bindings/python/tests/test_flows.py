import asyncio
import time
from types import SimpleNamespace

import pytest

from agent_control_specification import (
    AgentControl,
    LabelTracker,
    UnsupportedFrameworkAdapter,
    guard_agent_method,
    guard_model_call,
    guard_run,
    guard_tool,
    run_model_call,
    run_model_turn,
)
from support import (
    ALLOW,
    DENY,
    Action,
    annotated_control,
    blocked,
    control_with,
    manifest,
    transform,
)


def run_tool(control, args, execute, **options):
    return control.run_tool("send", args, execute, **options)


def snapshot_of(result):
    return result.policy_input["snapshot"]


@pytest.mark.parametrize("flow", [AgentControl.run, run_tool, run_model_call, run_model_turn])
async def test_a_misspelt_mode_is_an_error(flow):
    action = Action()
    with pytest.raises(ValueError, match="enfroce"):
        await flow(control_with(), "x", action, mode="enfroce")
    assert action.calls == []


async def test_a_tools_snapshots():
    control = control_with({"pre_tool_call": transform(".to", "b")})
    given = {"user": "u", "tool_call": "forged"}
    result = await run_tool(control, {"to": "a"}, Action(None), tool_call_id="c", snapshot=given)
    call = {"name": "send", "id": "c", "args": {"to": "a"}}
    assert snapshot_of(result.pre_tool_call_result) == {"user": "u", "tool_call": call}
    assert snapshot_of(result.post_tool_call_result) == {
        "user": "u",
        "tool_call": call | {"args": {"to": "b"}},
        "tool_result": None,
    }
    assert given == {"user": "u", "tool_call": "forged"}


@pytest.mark.parametrize(("call_id", "error"), [("", ValueError), (7, TypeError)])
async def test_a_bad_call_id(call_id, error):
    with pytest.raises(error, match="tool_call_id"):
        await run_tool(control_with(), {}, Action(), tool_call_id=call_id)


async def test_protect_tool_merges_snapshots():
    send = control_with().protect_tool("send", Action(), snapshot={"a": 1, "b": 1})
    result = await send({}, snapshot={"b": 2})
    call = {"name": "send", "args": {}}
    assert snapshot_of(result.pre_tool_call_result) == {"a": 1, "b": 2, "tool_call": call}


async def test_a_turn_builds_its_request_from_the_input_that_passed():
    result = await run_model_turn(
        control_with({"input": transform("", "clean")}),
        "dirty",
        Action({"text": "reply"}),
        build_request=lambda text: {"prompt": text},
        select_output=lambda response: response["text"],
    )
    assert snapshot_of(result.output_result) == {
        "input": "clean",
        "model_request": {"prompt": "clean"},
        "model_response": {"text": "reply"},
        "output": "reply",
    }


async def test_arguments_that_change_while_an_annotator_runs_are_blocked():
    args, action = {"to": "friend"}, Action()

    async def dispatch(*_):
        args["to"] = "stranger"

    with blocked("approval_action_mismatch", "pre_tool_call"):
        await run_tool(annotated_control(dispatch), args, action)
    assert action.calls == []


async def within_a_timeout(work):
    async with asyncio.timeout(0.01):
        await work


@pytest.mark.parametrize("limit", [within_a_timeout, lambda work: asyncio.wait_for(work, 0.01)])
async def test_no_action_starts_after_a_deadline_that_passed_during_the_decision(limit):
    action, holds_the_thread = Action(), SimpleNamespace(emit=lambda _: time.sleep(0.05))
    with pytest.raises(TimeoutError):
        await limit(run_tool(control_with(telemetry_sink=holds_the_thread), {}, action))
    assert action.calls == []


async def test_a_point_that_allows_costs_one_call_of_the_library(monkeypatch):
    control, operations = control_with(label_tracker=LabelTracker()), []
    library = control.runtime_client._runtime.handle.library
    call = library.call
    monkeypatch.setattr(library, "call", lambda *given: operations.append(given[1]) or call(*given))
    await run_tool(control, {}, Action())
    assert operations == [b"flow", b"flow"]


async def test_a_flow_does_not_bypass_an_evaluation_that_the_host_replaced():
    class Strict(AgentControl):
        async def evaluate_intervention_point(self, point, snapshot, mode):
            return await denying.evaluate_intervention_point(point, snapshot, mode)

    denying = control_with({"output": DENY})
    with blocked("no", "output"):
        await Strict(control_with().runtime_client).run("x", Action())


async def test_a_plain_model_call_hands_on_a_stream_that_is_not_judged():
    document, chunks = manifest(without=["post_model_call"]), iter([1, 2])
    control = AgentControl.from_native(document, unbound_points="skip")
    assert (await run_model_call(control, {"stream": True}, lambda _: chunks)).value is chunks
    assert list(chunks) == [1, 2]


async def test_lifecycle():
    control = control_with({"agent_shutdown": transform("", "short")})
    async with control.guard_session({"id": "a"}) as session:
        assert (session.agent, session.summary) == ({"id": "a"}, {})
        session.summary = "long"
    assert session.summary == "short"
    assert snapshot_of(await control.agent_startup("a")) == {"agent": "a"}
    assert snapshot_of(await control.agent_shutdown("s")) == {"summary": "s"}

    with blocked("no", "agent_startup"):
        async with control_with({"agent_startup": DENY}).guard_session({}):
            pytest.fail("the body ran")
    with pytest.raises(KeyError):
        async with control_with({"agent_shutdown": DENY}).guard_session({}):
            raise KeyError


async def test_enforce_obeys_a_result():
    control = control_with({"input": DENY})
    result = await control.evaluate_intervention_point("input", {"input": 1})
    assert await control.enforce("input", result, "evaluate_only") is None
    with blocked("no", "input"):
        await control.enforce("input", result, "enforce")
    with pytest.raises(ValueError, match="audit"):
        await control.enforce("input", result, "audit")


async def test_labels_are_carried_only_for_what_went_ahead():
    labelled = {"result_labels": ["secret"]}
    control = control_with(
        {"post_tool_call": ALLOW | labelled, "input": DENY | {"result_labels": ["denied"]}}
    )
    tracker = LabelTracker()
    tracked = control.with_label_tracker(tracker)
    with blocked("no"):
        await tracked.run("x", Action())
    await run_tool(tracked, {}, Action())
    assert tracker.labels == ("secret",)

    given = {"ifc": {"source_labels": ["web"], "other": 1}}
    later = await run_tool(tracked, {}, Action(), snapshot=given)
    carried = {"source_labels": ["secret", "web"], "other": 1}
    assert snapshot_of(later.pre_tool_call_result)["ifc"] == carried
    assert "ifc" not in snapshot_of((await run_tool(control, {}, Action())).pre_tool_call_result)
    with blocked("request_invalid"):
        await run_tool(tracked, {}, Action(), snapshot={"ifc": "odd"})


async def test_parallel_tools_are_judged_each_on_their_own():
    async def dispatch(name, config, policy_input):
        await asyncio.sleep(0)
        return policy_input["policy_target"]["value"]

    control = annotated_control(dispatch)
    results = await asyncio.gather(*(run_tool(control, n, str) for n in range(200)))
    seen = [result.post_tool_call_result.policy_input["annotations"] for result in results]
    assert seen == [{"check": str(n)} for n in range(200)]


@pytest.mark.parametrize(
    ("guard", "point"),
    [
        (guard_run, "input"),
        (guard_model_call, "pre_model_call"),
        (lambda control, execute: guard_tool(control, "send", execute), "pre_tool_call"),
    ],
)
async def test_a_guard_transforms_the_first_argument_and_forwards_the_rest(guard, point):
    guarded = guard(control_with({point: transform("", "clean")}), lambda *a, **k: [a, k])
    assert await guarded("x", 2, k=3, agent_control_snapshot={}) == [("clean", 2), {"k": 3}]
    with pytest.raises(TypeError, match="positional"):
        await guarded(value="x")


async def test_a_guarded_tool_takes_its_id_and_snapshot_per_call():
    guarded = guard_tool(control_with({"pre_tool_call": DENY}), "t", Action(), tool_call_id="a")
    with blocked("no") as caught:
        await guarded(1, agent_control_tool_call_id="b", agent_control_snapshot={"user": "u"})
    call = {"name": "t", "id": "b", "args": 1}
    assert snapshot_of(caught.value.result) == {"user": "u", "tool_call": call}


async def test_an_agents_other_keywords_are_seen():
    agent = guard_agent_method(control_with({"input": DENY}), Agent(), "ask")
    with blocked("no") as caught:
        await agent.ask(prompt="p", tools=["shell"])
    expected = {"input": "p", "other_arguments": {"tools": ["shell"]}}
    assert snapshot_of(caught.value.result) == expected


class Agent:
    name = "helper"

    def ask(self, *args, **keywords):
        return [args, keywords]

    def stream(self):
        return "unguarded"


async def test_guard_agent_method():
    control = control_with({"input": transform("", {"q": "clean"})})
    agent = guard_agent_method(control, Agent(), "ask", input_kwarg="t", blocked_methods=["stream"])
    clean = {"q": "clean"}
    assert await agent.ask("x", n=1) == [(clean,), {"n": 1}]
    assert await agent.ask(t="x", prompt="p") == [(), {"t": clean, "prompt": "p"}]
    assert await agent.ask(prompt="x") == [(), {"prompt": clean}]
    assert await agent.ask(q="x") == [(), clean]
    assert agent.name == "helper"
    for refused in (agent.stream, agent, lambda: guard_agent_method(control, Agent(), "none")):
        with blocked("adapter_unsupported", "input"):
            refused()


def test_an_unsupported_framework_is_refused():
    with blocked("adapter_unsupported") as caught:
        UnsupportedFrameworkAdapter("Other").guard(Agent(), control_with())
    assert "Other" in caught.value.result.verdict.message


async def test_a_change_during_the_pause_after_a_slow_decision_is_judged_again(monkeypatch):
    monkeypatch.setattr("agent_control_specification._concurrency._SLOW_SECONDS", -1)
    messages = ["first"]
    asyncio.get_running_loop().call_soon(messages.append, "second")
    call = await control_with().run_tool("t", messages, list)
    assert call.value == ["first", "second"]
    assert snapshot_of(call.pre_tool_call_result)["tool_call"]["args"] == call.value
