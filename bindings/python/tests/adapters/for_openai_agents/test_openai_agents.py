import asyncio
import json
from types import SimpleNamespace

import agents
import openai
import pytest
from agents import Runner
from calling import done, items
from policy import DENIED_TOOL, MODEL_POINTS, SECRET, TOOL_POINTS, control_at, lookups, public_names
from requests_seen import tool_outputs

from agent_control_specification import (
    AdapterUnsupportedError,
    AgentControlBlocked,
    AgentControlSuspended,
    ApprovalOutcome,
    guard_openai_agents_runner,
    guard_openai_client,
)
from support import blocked


async def test_a_run_is_judged_at_every_point(model, new_agent):
    model.replies += [lookups("a"), f"it is {SECRET}"]
    control, agent = control_at("input", "output"), new_agent()
    runner = guard_openai_agents_runner(control, Runner, snapshot={"a": 1})
    result = await runner.run(agent, f"use {SECRET}", agent_control_snapshot={"b": 2})
    assert (result.final_output, result.last_agent) == ("it is [hidden]", agent)
    assert SECRET not in json.dumps(model.requests)
    assert control.points == ["input", *MODEL_POINTS, *TOOL_POINTS, *MODEL_POINTS, "output"]
    call = {"name": "lookup", "id": "call_1_0", "args": {"query": "a"}}
    assert control.snapshots("pre_tool_call") == [{"a": 1, "b": 2, "tool_call": call}]


async def test_parallel_tools_are_judged_each_on_their_own(model, new_agent, ran):
    model.replies += [lookups("a", "forbidden", SECRET, "key", "leak"), "done"]
    await guard_openai_agents_runner(control_at(*TOOL_POINTS), Runner).run(new_agent(), "hi")
    assert sorted(ran) == ["[hidden]", "a", "key", "leak"]
    assert tool_outputs(model.requests[1]) == [
        "{'found': 'a'}",
        DENIED_TOOL,
        "{'found': '[hidden]'}",
        "{'found': '[hidden]'}",
        DENIED_TOOL.replace("pre_", "post_"),
    ]


async def test_a_tool_that_waits_for_approval_does_not_hold_up_the_others(model, new_agent, ran):
    async def approve_after_the_other(*_):
        while not ran:
            await asyncio.sleep(0.01)
        return ApprovalOutcome.ALLOW

    model.replies += [lookups("risky", "a"), "done"]
    control = control_at("pre_tool_call", approval_resolver=approve_after_the_other)
    await guard_openai_agents_runner(control, Runner).run(new_agent(), "hi")
    assert ran == ["a", "risky"]


async def test_a_block_can_end_the_run_and_a_suspension_always_does(model, new_agent, ran):
    model.replies += [lookups("forbidden"), lookups("risky")]
    control = control_at(*TOOL_POINTS, approval_resolver=lambda *_: ApprovalOutcome.SUSPEND)
    raising = guard_openai_agents_runner(control, Runner, on_blocked_tool="raise")
    with blocked("forbidden", "pre_tool_call"):
        await raising.run(new_agent(), "hi")
    with pytest.raises(AgentControlSuspended) as suspended:
        await guard_openai_agents_runner(control, Runner).run(new_agent(), "hi")
    assert (suspended.value.record["intervention_point"], ran) == ("pre_tool_call", [])


async def test_handoffs_and_agents_as_tools_are_guarded(model, new_agent, ran):
    inner = new_agent("inner")
    second = new_agent("second", tools=[inner.as_tool("ask", "Asks.")])
    model.replies += [[("transfer_to_second", {})], [("ask", {"input": "go"})]]
    model.replies += [lookups("forbidden"), "inner done", "done"]
    runner = guard_openai_agents_runner(control_at(*TOOL_POINTS), Runner)
    result = await runner.run(new_agent(handoffs=[second]), "hi")
    assert (result.final_output, ran) == ("done", [])
    assert tool_outputs(model.requests[3]) == [DENIED_TOOL]


@pytest.mark.parametrize("api", [agents.OpenAIResponsesModel, agents.OpenAIChatCompletionsModel])
async def test_model_calls_are_redacted_before_they_enter_the_history(api, model, new_agent, ran):
    model.replies += [lookups(SECRET), SECRET, "forbidden"]
    runner = guard_openai_agents_runner(control_at(*MODEL_POINTS), Runner)
    agent = new_agent(api=api, instructions=f"know {SECRET}")
    result = await runner.run(agent, "hi")
    assert (result.final_output, ran) == ("[hidden]", ["[hidden]"])
    assert SECRET not in json.dumps([model.requests, result.to_input_list()])
    with blocked("forbidden", "post_model_call"):
        await runner.run(agent, "hi")


async def test_the_variables_of_a_stored_prompt_are_judged(model, new_agent):
    model.replies += ["done"]
    runner = guard_openai_agents_runner(control_at(*MODEL_POINTS), Runner)
    await runner.run(new_agent(prompt={"id": "p", "variables": {"key": SECRET}}), "hi")
    assert model.requests[0]["prompt"]["variables"] == {"key": "[hidden]"}


async def test_a_transform_of_what_the_runner_cannot_take_back_blocks(model, new_agent, lookup):
    lookup.name = SECRET
    with blocked("transform_invalid", "pre_model_call"):
        await guard_openai_agents_runner(control_at(*MODEL_POINTS), Runner).run(new_agent(), "hi")
    assert model.requests == []


async def test_the_frameworks_own_approvals_do_not_bypass_the_policy(model, new_agent, lookup, ran):
    async def needs_approval(_context, arguments, _call_id):
        return arguments["query"] == "forbidden"

    lookup.needs_approval = needs_approval
    model.replies += [lookups(SECRET), lookups("forbidden"), "done"]
    runner, agent = guard_openai_agents_runner(control_at(*TOOL_POINTS), Runner), new_agent()
    paused = await runner.run(agent, "hi")
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    assert (await runner.run(agent, state)).final_output == "done"
    assert (ran, tool_outputs(model.requests[-1])[-1]) == (["[hidden]"], DENIED_TOOL)


async def test_tools_that_cannot_be_guarded_are_refused(model, new_agent):
    model.replies += ["done"]
    shell, search = agents.LocalShellTool(executor=print), agents.WebSearchTool()
    runner = guard_openai_agents_runner(control_at(), Runner)
    with pytest.raises(AdapterUnsupportedError):
        await runner.run(new_agent(tools=[shell]), "hi")
    blind = guard_openai_agents_runner(control_at(without=MODEL_POINTS), Runner)
    with pytest.raises(AdapterUnsupportedError):
        await blind.run(new_agent(tools=[search]), "hi")
    assert (await runner.run(new_agent(tools=[search]), "hi")).final_output == "done"


async def test_a_manifest_for_input_and_output_alone_works(model, new_agent, ran):
    model.replies += [lookups("a"), "done"]
    control = control_at(without=MODEL_POINTS + TOOL_POINTS)
    await guard_openai_agents_runner(control, Runner).run(new_agent(), "hi")
    assert (control.points, ran) == (["input", "output"], ["a"])


async def test_half_a_pair_of_points_blocks_the_tool(model, new_agent, ran):
    model.replies += [lookups("a"), "done"]
    control = control_at(without=["post_tool_call"])
    await guard_openai_agents_runner(control, Runner).run(new_agent(), "hi")
    assert "intervention_point_unknown" in tool_outputs(model.requests[1])[0]
    assert ran == []


async def test_a_run_beside_a_guarded_one_is_left_alone(model, new_agent, ran):
    model.replies += ["done", lookups("forbidden"), "done"]
    await guard_openai_agents_runner(control_at(*TOOL_POINTS), Runner).run(new_agent(), "hi")
    await Runner.run(new_agent(), "hi")
    assert ran == ["forbidden"]


async def test_a_429_stays_the_providers_error(model, new_agent):
    model.replies += [429]
    with pytest.raises(openai.RateLimitError):
        await guard_openai_agents_runner(control_at(), Runner).run(new_agent(), "hi")


def test_run_sync(model, new_agent, ran):
    model.replies += [lookups("forbidden"), SECRET]
    runner = guard_openai_agents_runner(Runner, control=control_at(*TOOL_POINTS, "output"))
    try:
        assert (runner.run_sync(new_agent(), "hi").final_output, ran) == ("[hidden]", [])
    finally:
        asyncio.get_event_loop().close()
        asyncio.set_event_loop(None)


async def test_a_streamed_run_can_use_a_guarded_client(model, new_agent):
    model.replies += [f"it is {SECRET}"]
    control = control_at(*MODEL_POINTS)
    run = Runner.run_streamed(new_agent(wrap=lambda c: guard_openai_client(control, c)), "hi")
    events = [event async for event in run.stream_events()]
    assert run.final_output == "it is [hidden]"
    assert "345" not in "".join(getattr(getattr(e, "data", None), "delta", "") for e in events)


async def test_every_method_is_guarded_or_refused(model, new_agent):
    async def attempt(method):
        await items((await done(method(new_agent(), "forbidden"))).stream_events())

    runner, reasons = guard_openai_agents_runner(control_at("input"), Runner), {}
    for name in public_names(runner):
        with pytest.raises(AgentControlBlocked) as caught:
            await attempt(getattr(runner, name))
        reasons[name] = caught.value.result.verdict.reason
    assert reasons == dict.fromkeys(("run", "run_sync", "run_streamed"), "forbidden")
    assert model.requests == []


async def test_a_stand_in_runner_is_guarded():
    stand_in = SimpleNamespace(run=lambda agent, input: SimpleNamespace(final_output=SECRET))
    runner = guard_openai_agents_runner(control_at("output"), stand_in)
    assert (await runner.run("agent", "hi")).final_output == "[hidden]"
    assert (await runner.run(agent="agent", input="hi")).final_output == "[hidden]"
