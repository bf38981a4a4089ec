import json

import agents
import openai
import pydantic
import pytest
from agents import Agent, RunConfig, Runner, RunState, function_tool
from calling import items
from policy import DENIED_TOOL, MODEL_POINTS, SECRET, TOOL_POINTS, control_at, lookups
from requests_seen import tool_outputs

from agent_control_specification import AdapterUnsupportedError, guard_openai_agents_runner
from agent_control_specification.adapters.openai_agents import AcsRunner
from support import blocked


def wrapper(control, nested_agents=(), **options):
    return guard_openai_agents_runner(control, Runner, pause_for_approval=True, **options)


BOTH = pytest.mark.parametrize("new_runner", [AcsRunner, wrapper])


async def streamed(runner, *args, **keywords):
    result = runner.run_streamed(*args, **keywords)
    return result, repr(
        [
            vars(getattr(e, "item", e)).get("raw_item") or getattr(e, "data", "")
            for e in await items(result.stream_events())
        ]
    )


async def test_what_the_policy_sees(model, new_agent):
    model.replies += [lookups("a"), "done"]
    control, agent = control_at(), new_agent()
    assert (await AcsRunner(control).run(agent, "hi")).last_agent is agent
    assert control.points == ["input", *MODEL_POINTS, *TOOL_POINTS, *MODEL_POINTS, "output"]
    assert control.snapshots("output") == [{"input": "hi", "output": "done"}]


@BOTH
@pytest.mark.parametrize("hand_off", [lambda agent: agent, agents.handoff])
async def test_a_pause_after_a_handoff_resumes_on_new_agents(
    hand_off, new_runner, model, new_agent, ran
):
    def triage():
        return new_agent(
            "triage",
            tools=[],
            handoffs=[hand_off(billing.append(new_agent("billing")) or billing[-1])],
        )

    billing, control = [], control_at(*TOOL_POINTS)
    model.replies += [[("transfer_to_billing", {})], lookups("risky"), lookups("forbidden"), "done"]
    saved = (await new_runner(control).run(triage(), "hi")).to_state().to_string()
    state = await RunState.from_string(agent := triage(), saved)
    state.approve(state.get_interruptions()[0])
    result = await new_runner(control).run(agent, state)
    assert (result.final_output, result.last_agent, ran) == ("done", billing[1], ["risky"])


@BOTH
async def test_a_nested_agent_is_guarded_and_does_not_speak_for_the_run(
    new_runner, model, new_agent, ran
):
    inner, control = new_agent("inner"), control_at(*TOOL_POINTS)
    model.replies += [[("ask", {"input": "go"})], lookups("forbidden"), "inner done", "done"]
    runner = new_runner(control, nested_agents=[inner])
    result, _ = await streamed(runner, new_agent(tools=[inner.as_tool("ask", "Asks.")]), "hi")
    assert (result.final_output, ran, tool_outputs(model.requests[2])) == (
        "done",
        [],
        [DENIED_TOOL],
    )
    assert [shown["output"] for shown in control.snapshots("output")] == ["done"]


async def test_a_nested_agent_that_is_not_listed_is_refused(model, new_agent):
    with pytest.raises(AdapterUnsupportedError):
        await AcsRunner(control_at()).run(
            new_agent(tools=[new_agent("inner").as_tool("ask", "Asks.")]), "hi"
        )
    assert model.requests == []


@BOTH
async def test_a_block_in_a_nested_agent_ends_the_run(new_runner, model, new_agent):
    inner = new_agent("inner")
    model.replies += [[("ask", {"input": "go"})], "forbidden", "unused"]
    with blocked("forbidden", "post_model_call"):
        await new_runner(control_at("post_model_call"), nested_agents=[inner]).run(
            new_agent(tools=[inner.as_tool("ask", "Asks.")]), "hi"
        )
    assert model.replies == ["unused"]


@BOTH
@pytest.mark.parametrize("place", ["model_provider", "model"])
async def test_a_model_from_the_run_config_is_guarded(place, new_runner, model):
    provider = agents.OpenAIProvider(
        openai_client=openai.AsyncOpenAI(base_url=model.url, api_key="key")
    )
    config = RunConfig(**{place: provider.get_model("m") if place == "model" else provider})
    model.replies += [SECRET]
    result = await new_runner(control_at("post_model_call")).run(
        Agent("a", model="m"), "hi", run_config=config
    )
    assert result.final_output == "[hidden]"


@BOTH
@pytest.mark.parametrize("own", [True, lambda *_: True], ids=["always", "by a function"])
async def test_the_tools_own_approval_also_answers_an_escalation(
    own, new_runner, model, new_agent, lookup, ran
):
    lookup.needs_approval = own
    model.replies += [lookups("risky"), "done"]
    runner, agent = new_runner(control_at("pre_tool_call"), session="chat"), new_agent()
    paused = await runner.run(agent, "hi")
    state = paused.to_state()
    state.approve(paused.interruptions[0])
    assert ((await runner.run(agent, state)).final_output, ran) == ("done", ["risky"])


@BOTH
async def test_a_structured_answer_is_judged_as_data_before_it_streams(
    new_runner, model, new_agent
):
    class Login(pydantic.BaseModel):
        key: str

    model.replies += [json.dumps({"key": SECRET})]
    control = control_at("output")
    result, events = await streamed(
        new_runner(control, stream_release="incremental"), new_agent(output_type=Login), "hi"
    )
    assert (result.final_output, "sk-" in events) == (Login(key="[hidden]"), False)
    assert [shown["output"] for shown in control.snapshots("output")] == [{"key": SECRET}]


@BOTH
async def test_a_result_that_ends_the_run_passes_output(new_runner, model, new_agent):
    model.replies += [lookups("key")] * 2
    runner, agent = (
        new_runner(control_at("output")),
        new_agent(tool_use_behavior="stop_on_first_tool"),
    )
    assert "[hidden]" in (await runner.run(agent, "hi")).final_output
    assert "[hidden]" in (await streamed(runner, agent, "hi"))[0].final_output


@BOTH
async def test_a_tool_with_a_json_schema_gets_what_was_judged(new_runner, model, new_agent, ran):
    async def remove(_context, arguments):
        ran.append(json.loads(arguments))

    schema = {
        "type": "object",
        "properties": {"count": {"type": "integer"}, "force": {"default": True}},
    }
    model.replies += [[("remove", {"count": "5"})], "done"]
    control = control_at()
    await new_runner(control).run(
        new_agent(tools=[agents.FunctionTool("remove", "", schema, remove, False)]), "hi"
    )
    assert (
        ran
        == [control.snapshots("pre_tool_call")[0]["tool_call"]["args"]]
        == [{"count": 5, "force": True}]
    )


@BOTH
async def test_an_exception_that_ends_the_run_is_redacted(new_runner, model, new_agent):
    @function_tool(failure_error_function=None)
    def fail():
        raise ValueError(SECRET)

    model.replies += [[("fail", {})]]
    with pytest.raises(agents.UserError, match=r"\[hidden\]"):
        await new_runner(control_at("post_tool_call")).run(new_agent(tools=[fail]), "hi")


@BOTH
async def test_the_same_agent_is_left_alone_in_a_plain_run(new_runner, model, new_agent, ran):
    model.replies += ["done", lookups("forbidden"), SECRET]
    agent = new_agent()
    await new_runner(control_at(*TOOL_POINTS, *MODEL_POINTS)).run(agent, "hi")
    assert ((await Runner.run(agent, "hi")).final_output, ran) == (SECRET, ["forbidden"])


async def test_a_wrapper_whose_hook_is_not_called_refuses(model, new_agent, monkeypatch):
    from agents.run_internal import run_loop

    model.replies += ["done", SECRET]
    runner = wrapper(control_at(*MODEL_POINTS))
    await runner.run(new_agent(), "hi")
    monkeypatch.setattr(run_loop, "get_model", run_loop.get_model.__wrapped__)
    with pytest.raises(AdapterUnsupportedError):
        await runner.run(new_agent(), "hi")
