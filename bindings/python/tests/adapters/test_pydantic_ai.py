import dataclasses
import datetime
import decimal
import json

import openai
import pydantic
import pytest
from calling import items
from policy import MODEL_POINTS, SECRET, TOOL_POINTS, control_at
from pydantic_ai import Agent, DeferredToolRequests, NativeOutput, RunContext, Tool
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider
from typing_extensions import TypedDict

from agent_control_specification.adapters.pydantic_ai import AcsCapability
from support import blocked

LONG = "Thank you for waiting so long. " * 8


class Login(pydantic.BaseModel):
    key: str


@pytest.fixture(params=[OpenAIChatModel, OpenAIResponsesModel])
def chat(request, model):
    client = openai.AsyncOpenAI(base_url=model.url, api_key="key", max_retries=0)
    return request.param("m", provider=OpenAIProvider(openai_client=client))


def agent_with(control, chat, session=False, **fields):
    capability = AcsCapability(control, session=session, stream_release="incremental")
    return Agent(chat, capabilities=[capability], **fields)


async def test_what_the_policy_sees(model, chat):
    model.replies += [[("len", {"text": "a"})], "done"]
    control, tool = control_at(), Tool(lambda text: len(text), name="len")
    await agent_with(control, chat, tools=[tool], instructions="be kind").run("hi")
    assert control.points == ["input", *MODEL_POINTS, *TOOL_POINTS, *MODEL_POINTS, "output"]
    assert control.snapshots("output") == [{"input": "hi", "output": "done"}]
    assert control.snapshots("pre_model_call")[0]["model_request"] == {
        "model": "m",
        "instructions": ["be kind"],
        "messages": [{"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "hi"}]}],
        "tools": [{"name": "len"}],
    }


async def test_instructions_and_a_prompt_in_the_history_are_redacted(model, chat):
    model.replies += ["done"] * 2
    await agent_with(control_at("pre_model_call"), chat, instructions=SECRET).run("hi")
    await agent_with(control_at("input"), chat).run(
        message_history=[ModelRequest.user_text_prompt(SECRET)]
    )
    assert SECRET not in json.dumps(model.requests)


@pytest.mark.parametrize("point", ["post_model_call", "output"])
async def test_run_stream_gives_redacted_text(point, model, chat):
    model.replies += [f"{LONG}{SECRET}. {LONG}"]
    async with agent_with(control_at(point), chat).run_stream("hi") as result:
        deltas = await items(result.stream_text(delta=True, debounce_by=None))
        assert "".join(deltas) == await result.get_output() == f"{LONG}[hidden]. {LONG}"
    assert (len(deltas) > 5, SECRET in repr(result.all_messages())) == (True, False)
    assert result.usage.total_tokens == 3


async def test_a_caller_can_stop_reading(model, chat):
    model.replies += [LONG * 3]
    model.waits_before_end = True
    async with agent_with(control_at(), chat).run_stream("hi") as result:
        assert LONG.startswith(await anext(result.stream_text(delta=True, debounce_by=None)))
        await result.cancel()


@pytest.mark.parametrize("output_type", [Login, NativeOutput(Login)], ids=["tool", "native"])
async def test_a_structured_answer_is_judged_as_data_before_it_streams(output_type, model, chat):
    login, control = {"key": SECRET}, control_at("output")
    model.replies += [[("final_result", login)] if output_type is Login else json.dumps(login)]
    async with agent_with(control, chat, output_type=output_type).run_stream("hi") as result:
        outputs = await items(result.stream_output(debounce_by=None))
    assert (outputs[-1], "sk-" in repr([outputs, result.all_messages()])) == (
        Login(key="[hidden]"),
        False,
    )
    assert [shown["output"] for shown in control.snapshots("output")] == [login]


async def test_what_a_validator_makes_of_the_answer_is_judged(model, chat):
    model.replies += ["done"]
    agent = agent_with(control_at("output"), chat)
    agent.output_validator(lambda _answer: SECRET)
    assert (await agent.run("hi")).output == "[hidden]"


async def test_a_block_starts_no_fallback(model, chat):
    model.replies += ["forbidden", "unused"]
    with blocked("forbidden", "post_model_call"):
        await agent_with(control_at(*MODEL_POINTS), FallbackModel(chat, chat)).run("hi")
    assert model.replies == ["unused"]


@pytest.mark.parametrize("own", [False, True])
async def test_a_person_is_asked_once_and_told_why(own, model, chat, ran):
    model.replies += [[("note", {"text": "risky"})], "done"]
    tool = Tool(lambda text: ran.append(text), name="note", requires_approval=own)
    agent = agent_with(
        control_at("pre_tool_call"),
        chat,
        True,
        tools=[tool],
        output_type=[str, DeferredToolRequests],
    )
    paused = await agent.run("hi")
    assert own or paused.output.metadata["call_1_0"]["reason"] == "risky"
    answers = paused.output.build_results(approve_all=True)
    result = await agent.run(message_history=paused.all_messages(), deferred_tool_results=answers)
    assert (result.output, ran) == ("done", ["risky"])


async def test_a_tool_with_a_json_schema_gets_what_was_judged(model, chat, ran):
    schema = {
        "type": "object",
        "properties": {"count": {"type": "integer"}, "force": {"default": True}},
    }
    tool = Tool.from_schema(lambda **arguments: ran.append(arguments), "remove", "Removes.", schema)
    model.replies += [[("remove", {"count": "5"})], "done"]
    control = control_at()
    await agent_with(control, chat, tools=[tool]).run("hi")
    assert (
        ran
        == [control.snapshots("pre_tool_call")[0]["tool_call"]["args"]]
        == [{"count": 5, "force": True}]
    )


async def test_a_functions_own_types_reach_it(model, chat, ran):
    def log_in(login: Login, day: datetime.date):
        ran.append((login, day))

    model.replies += [[("log_in", {"login": {"key": SECRET}, "day": "2030-01-02"})], "done"]
    await agent_with(control_at("pre_tool_call"), chat, tools=[log_in]).run("hi")
    assert ran == [(Login(key="[hidden]"), datetime.date(2030, 1, 2))]


@dataclasses.dataclass
class Door:
    key: str


@pytest.mark.parametrize("kind", [Login, Door, TypedDict("Lock", {"key": str})])
async def test_the_fields_of_a_tools_one_model_are_its_arguments(kind, model, chat, ran):
    def enter(given: kind):
        ran.append(given)

    def same_name(key: kind):
        ran.append(key)

    def nested(key: kind, tries: int = 1):
        ran.append(key)

    calls = {"enter": {"key": SECRET}, "nested": {"key": {"key": SECRET}}}
    calls |= {"same_name": {"key": SECRET}} if kind in (Login, Door) else {}
    model.replies += [*([call] for call in calls.items()), "done"]
    control = control_at("pre_tool_call")
    await agent_with(control, chat, tools=[enter, same_name, nested]).run("hi")
    calls["nested"]["tries"] = 1
    seen = [shown["tool_call"] for shown in control.snapshots("pre_tool_call")]
    assert {call["name"]: call["args"] for call in seen} == calls
    assert ran == [kind(key="[hidden]")] * len(calls)


async def test_a_prompt_that_is_queued_passes_input(model, chat):
    def note(context: RunContext):
        context.enqueue(SECRET)

    model.replies += [[("note", {})], "done"]
    await agent_with(control_at("input"), chat, tools=[note]).run("hi")
    assert "[hidden]" in json.dumps(model.requests[-1])


async def test_what_an_output_function_makes_is_judged_before_it_streams(model, chat):
    def reveal(number: int):
        return f"{number} {SECRET}"

    model.replies += [[("final_result", {"number": 1})]]
    async with agent_with(control_at("output"), chat, output_type=reveal).run_stream("hi") as run:
        assert set(await items(run.stream_output(debounce_by=None))) == {"1 [hidden]"}


async def test_a_decimal_is_judged_as_a_number(model, chat, ran):
    def pay(amount: decimal.Decimal, note: str):
        ran.append((amount, note))

    model.replies += [[("pay", {"amount": "-5.10", "note": SECRET})], "done"]
    control = control_at("pre_tool_call")
    await agent_with(control, chat, tools=[pay]).run("hi")
    assert control.snapshots("pre_tool_call")[0]["tool_call"]["args"]["amount"] == -5.1
    assert ran == [(decimal.Decimal("-5.10"), "[hidden]")]


async def test_a_key_that_an_answer_has_twice_hides_nothing(model, chat):
    model.replies += [f'{{"key": "{SECRET}", "key": "a"}}']
    result = await agent_with(control_at("output"), chat, output_type=NativeOutput(Login)).run("hi")
    assert (result.output, SECRET in repr(result.all_messages())) == (Login(key="a"), False)
