import asyncio
import contextlib
import functools
import inspect
import json
import threading
import warnings
from types import SimpleNamespace

import openai
import pydantic
import pytest
from calling import done, items
from graphs import asking, tool_graph, tool_outputs
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import FakeListLLM
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import Runnable, RunnableConfig, RunnableLambda
from langchain_core.tools import BaseTool, ToolException, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt
from policy import DENIED_TOOL, MODEL_POINTS, SECRET, TOOL_POINTS, control_at, lookups, public_names

from agent_control_specification import (
    AdapterUnsupportedError,
    AgentControlBlocked,
    AgentControlSuspended,
    ApprovalOutcome,
    LabelTracker,
    guard_langchain_model,
    guard_langchain_runnable,
    guard_langchain_tool,
)
from support import blocked, control_with


async def test_an_agent_is_judged_at_every_point(invoke, model, chat, lookup):
    model.replies += [lookups("a"), f"it is {SECRET}"]
    control = control_at("input", "output")
    agent = guard_langchain_runnable(control, create_agent(chat, [lookup]), snapshot={"a": 1})
    state = await invoke(agent, asking(SECRET), agent_control_snapshot={"b": 2})
    assert state["messages"][-1].text == "it is [hidden]"
    assert SECRET not in json.dumps(model.requests)
    assert control.points == ["input", *MODEL_POINTS, *TOOL_POINTS, *MODEL_POINTS, "output"]
    call = {"name": "lookup", "id": "call_1_0", "args": {"query": "a"}}
    shown = {"a": 1, "b": 2, "tool_call": call, "tool_result": {"found": "a"}}
    assert control.snapshots("post_tool_call") == [shown]


@pytest.mark.parametrize("build", [create_agent, tool_graph])
async def test_parallel_tools_are_judged_each_on_their_own(build, invoke, model, chat, lookup, ran):
    model.replies += [lookups("a", "forbidden", SECRET, "key", "leak"), "done"]
    agent = guard_langchain_runnable(control_at(*TOOL_POINTS), build(chat, [lookup]))
    state = await invoke(agent, asking("hi"))
    assert sorted(ran) == ["[hidden]", "a", "key", "leak"]
    assert tool_outputs(model.requests[1]) == [
        '{"found": "a"}',
        DENIED_TOOL,
        '{"found": "[hidden]"}',
        '{"found": "[hidden]"}',
        DENIED_TOOL.replace("pre_", "post_"),
    ]
    assert state["messages"][3].status == "error"


async def test_a_block_can_end_the_run_and_a_suspension_always_does(invoke, model, chat, lookup):
    model.replies += [lookups("forbidden"), lookups("risky")]
    control = control_at(*TOOL_POINTS, approval_resolver=lambda *_: ApprovalOutcome.SUSPEND)
    agent = create_agent(chat, [lookup])
    with blocked("forbidden", "pre_tool_call"):
        await invoke(guard_langchain_runnable(control, agent, on_blocked_tool="raise"), asking("a"))
    with pytest.raises(AgentControlSuspended):
        await invoke(guard_langchain_runnable(control, agent), asking("a"))


async def test_an_approver_of_a_sync_tool_runs_on_the_callers_loop(model, chat, lookup, ran):
    loops = []

    async def approve(*_):
        loops.append(asyncio.get_running_loop())
        return ApprovalOutcome.ALLOW

    model.replies += [lookups("risky"), "done"]
    control = control_at("pre_tool_call", approval_resolver=approve)
    await guard_langchain_runnable(control, create_agent(chat, [lookup])).ainvoke(asking("hi"))
    assert (ran, loops) == (["risky"], [asyncio.get_running_loop()])


def test_a_sync_tool_stays_in_the_callers_thread():
    @tool
    def where() -> int:
        """Names its thread."""
        return threading.get_ident()

    assert guard_langchain_tool(control_at(), where).invoke({}) == threading.get_ident()


async def test_an_agent_inside_a_tool_is_guarded(invoke, model, chat, lookup, ran):
    @tool
    def ask(question: str) -> str:
        """Asks another agent."""
        return create_agent(chat, [lookup]).invoke(asking(question))["messages"][-1].text

    model.replies += [[("ask", {"question": "go"})], lookups("forbidden"), "inner done", "done"]
    agent = guard_langchain_runnable(control_at(*TOOL_POINTS), create_agent(chat, [ask]))
    await invoke(agent, asking("hi"))
    assert (ran, tool_outputs(model.requests[2])) == ([], [DENIED_TOOL])


async def test_injected_arguments_commands_and_interrupts_work(invoke, model, chat):
    @tool
    def note(text: str, runtime: ToolRuntime) -> Command:
        """Takes a note."""
        reply = {"role": "tool", "content": interrupt(text), "tool_call_id": runtime.tool_call_id}
        return Command(update={"messages": [reply]})

    model.replies += [[("note", {"text": SECRET})], "done"]
    control, config = control_at(*TOOL_POINTS), {"configurable": {"thread_id": "1"}}
    graph = create_agent(chat, [note], checkpointer=InMemorySaver())
    agent = guard_langchain_runnable(control, graph)
    paused = await invoke(agent, asking("hi"), config)
    assert paused["__interrupt__"][0].value == "[hidden]"
    await invoke(agent, Command(resume=f"noted {SECRET}"), config)
    assert tool_outputs(model.requests[1]) == ["noted [hidden]"]
    assert control.snapshots("pre_tool_call")[0]["tool_call"]["args"] == {"text": SECRET}


async def test_a_handled_error_is_judged_and_an_artifact_is_kept(invoke):
    @tool(response_format="content_and_artifact")
    def fetch(fail: bool):
        """Fetches."""
        if fail:
            raise ToolException(f"bad key {SECRET}")
        return SECRET, threading.main_thread()

    fetch.handle_tool_error = True
    guarded = guard_langchain_tool(control_at(*TOOL_POINTS), fetch)
    call = {"type": "tool_call", "name": "fetch", "id": "1"}
    fetched = await invoke(guarded, call | {"args": {"fail": False}})
    assert (fetched.content, fetched.artifact) == ("[hidden]", threading.main_thread())
    assert (await invoke(guarded, call | {"args": {"fail": True}})).content == "bad key [hidden]"
    assert await invoke(guarded, {"fail": True}) == "bad key [hidden]"


async def test_a_tool_by_itself(invoke, lookup, ran):
    control = control_at(*TOOL_POINTS)
    guarded = guard_langchain_tool(lookup, control=control, tool_call_id="first")
    assert isinstance(guarded, BaseTool)
    assert await invoke(guarded, {"query": "key"}) == {"found": "[hidden]"}
    with blocked("forbidden", "pre_tool_call"):
        await invoke(guarded, "forbidden", agent_control_tool_call_id="second")
    assert lookup.invoke("forbidden") == {"found": "forbidden"}
    calls = [shown["tool_call"] for shown in control.snapshots("pre_tool_call")]
    assert [call["id"] for call in calls] == ["first", "second"]


async def test_a_guarded_async_tool_gets_its_injected_arguments(model, chat):
    @tool
    async def whose(config: RunnableConfig, runtime: ToolRuntime) -> list:
        """Names the call."""
        return [config["metadata"]["user"], runtime.tool_call_id]

    model.replies += [[("whose", {})], "done"]
    guarded = guard_langchain_tool(control_at(), guard_langchain_tool(control_at(), whose))
    await create_agent(chat, [guarded]).ainvoke(asking("hi"), {"metadata": {"user": "u"}})
    assert "call_1_0" in json.dumps(tool_outputs(model.requests[1]))
    with pytest.raises(AdapterUnsupportedError):
        guarded.coroutine({}, None)


async def test_a_tool_with_state_keeps_it_and_one_that_replaces_invoke_is_refused(invoke):
    class Counter(BaseTool):
        name: str = "count"
        description: str = "Counts."
        count: int = 0

        def _run(self, run_manager=None):
            self.count += run_manager is not None
            return self.count

    class Shortcut(Counter):
        def invoke(self, *_):
            return 0

    guarded = guard_langchain_tool(control_at(), Counter())
    assert [await invoke(guarded, {}), await invoke(guarded, {})] == [1, 2]
    with pytest.raises(AdapterUnsupportedError):
        guard_langchain_tool(control_at(), Shortcut())


async def test_a_guarded_tool_in_a_guarded_run_is_judged_once(invoke, model, chat, lookup):
    model.replies += [lookups("a"), "done"]
    control = control_at()
    graph = create_agent(chat, [guard_langchain_tool(control, lookup, snapshot={"b": 2})])
    await invoke(guard_langchain_runnable(control, graph, snapshot={"a": 1}), asking("hi"))
    [shown] = control.snapshots("pre_tool_call")
    assert (shown["a"], shown["b"]) == (1, 2)


async def test_two_controls_both_apply(invoke, model, chat, lookup, ran):
    model.replies += [lookups("forbidden", "key"), "done"]
    graph = create_agent(chat, [guard_langchain_tool(control_at("post_tool_call"), lookup)])
    inner = guard_langchain_runnable(control_at(without=TOOL_POINTS), graph)
    outer = guard_langchain_runnable(control_at("pre_tool_call"), inner)
    await invoke(outer, asking("hi"))
    assert tool_outputs(model.requests[1]) == [DENIED_TOOL, '{"found": "[hidden]"}']


async def test_labels_reach_later_calls_of_the_run(invoke, model, chat, lookup):
    model.replies += [lookups("a"), "done"]
    tracker, labelled = LabelTracker(), {"decision": "allow", "result_labels": ["secret"]}
    control = control_with({"post_tool_call": labelled}).with_label_tracker(tracker)
    await invoke(guard_langchain_runnable(control, create_agent(chat, [lookup])), asking("hi"))
    assert tracker.labels == ("secret",)


@pytest.mark.parametrize("method", ["stream", "astream"])
async def test_a_streamed_graph_releases_only_what_was_judged(method, model, chat, lookup):
    model.replies += [lookups("key", "leak"), f"it is {SECRET}"]
    control = control_at("post_model_call", "post_tool_call")
    guarded_tool = guard_langchain_tool(control_at(*TOOL_POINTS), lookup, on_blocked_tool="report")
    graph = create_agent(guard_langchain_model(control, chat), [guarded_tool])
    events = await items(getattr(graph, method)(asking("hi"), stream_mode="messages"))
    texts = [message.text for message, _ in events]
    denied = DENIED_TOOL.replace("pre_", "post_")
    assert sorted(texts) == ["", denied, "it is [hidden]", '{"found": "[hidden]"}']


@pytest.mark.parametrize("responses", [False, True])
async def test_a_model_by_itself(responses, invoke, model, chat):
    class Login(pydantic.BaseModel):
        key: str

    model.replies += [SECRET, SECRET, json.dumps({"key": SECRET}), 429]
    chat.use_responses_api = responses
    guarded = guard_langchain_model(control_at(*MODEL_POINTS), chat)
    assert (await invoke(guarded, f"use {SECRET}")).text == "[hidden]"
    assert [chunk.text for chunk in guarded.stream("hi")] == ["[hidden]"]
    assert await invoke(guarded.with_structured_output(Login), "hi") == Login(key="[hidden]")
    with pytest.raises(openai.RateLimitError):
        await invoke(guarded, "hi")
    assert SECRET not in json.dumps(model.requests)


@pytest.mark.parametrize("responses", [False, True])
@pytest.mark.parametrize("guard", [guard_langchain_model, guard_langchain_runnable])
async def test_a_model_that_always_streams_is_judged_whole(guard, responses, invoke, model, chat):
    class Listener(BaseCallbackHandler):
        def on_llm_new_token(self, token, **_):
            heard.append(token)

    model.replies += [SECRET]
    chat.streaming, chat.use_responses_api, heard = True, responses, []
    guarded = guard(control_at(*MODEL_POINTS), chat)
    answer = await invoke(guarded, "hi", {"callbacks": [Listener()]})
    assert (answer.text, model.requests[0]["stream"], heard) == ("[hidden]", True, [])


@pytest.mark.parametrize("stream", ["stream", "astream"])
@pytest.mark.parametrize("method", ["function_calling", "json_schema"])
async def test_structured_output_can_be_streamed(method, stream, model, chat):
    class Login(pydantic.BaseModel):
        key: str

    login = {"key": SECRET}
    model.replies += [json.dumps(login) if method == "json_schema" else [("Login", login)]]
    guarded = guard_langchain_model(control_at(*MODEL_POINTS), chat)
    structured = guarded.with_structured_output(Login, method=method)
    assert await items(getattr(structured, stream)("hi")) == [Login(key="[hidden]")]


async def test_a_block_starts_no_fallback_and_a_fallback_is_judged(invoke, model, chat):
    model.replies += [429, SECRET]
    control = control_at("input", "post_model_call")
    guarded = guard_langchain_runnable(control, chat).with_fallbacks([chat])
    with blocked("forbidden", "input"):
        await invoke(guarded, "forbidden")
    assert model.requests == []
    assert (await invoke(guarded, "hi")).text == "[hidden]"


async def test_a_blocked_output_is_not_retried(invoke, model, chat):
    model.replies += [429, "forbidden", "again"]
    guarded = guard_langchain_runnable(control_at("output"), chat)
    with blocked("forbidden", "output"):
        await invoke(guarded.with_retry(wait_exponential_jitter=False), "hi")
    assert model.replies == ["again"]


async def test_a_guarded_chain_composes(model, chat):
    model.replies += [SECRET] * 4
    chain = ChatPromptTemplate([("user", "{question}")]) | chat | StrOutputParser()
    guarded, question = guard_langchain_runnable(control_at("output"), chain), {"question": "hi"}
    assert list((guarded | str.upper).stream(question)) == ["[HIDDEN]"]
    assert await guarded.abatch([question] * 2) == ["[hidden]"] * 2
    assert await items(guarded.atransform(aiter_of(question))) == ["[hidden]"]


async def aiter_of(value):
    yield value


async def test_the_hooks_change_nothing_outside_a_guarded_run(lookup):
    guard_langchain_tool(control_at(*TOOL_POINTS), lookup)
    assert await RunnableLambda(lookup.ainvoke).ainvoke("key") == {"found": SECRET}
    text_model = FakeListLLM(responses=["a"])
    assert list(text_model.stream("hi")) == await items(text_model.astream("hi")) == ["a"]


@pytest.mark.parametrize("version", ["v2", "v3"])
async def test_a_models_event_stream_releases_nothing_unjudged(version, model, chat):
    model.replies += [SECRET]
    guarded = guard_langchain_model(control_at(*MODEL_POINTS), chat)
    with warnings.catch_warnings(action="ignore"):
        if version == "v2":
            events = str(await items(guarded.astream_events("hi", version=version)))
            assert ("[hidden]" in events, "sk-" in events) == (True, False)
        else:
            with pytest.raises(AdapterUnsupportedError):
                list(guarded.stream_events("hi", version=version))
            assert model.requests == []


def test_a_text_model_in_a_run_is_refused():
    with pytest.raises(AdapterUnsupportedError):
        guard_langchain_runnable(control_at(), FakeListLLM(responses=["a"])).invoke("hi")


async def test_stand_ins_are_guarded_and_their_other_methods_refused():
    async def ainvoke(value, config=None):
        return value

    stand_in = SimpleNamespace(name="echo", ainvoke=ainvoke, invoke=print)
    control = control_at("output", "post_tool_call")
    for guard in (guard_langchain_runnable, guard_langchain_tool):
        assert await guard(control, stand_in).ainvoke(SECRET) == "[hidden]"
        with pytest.raises(AdapterUnsupportedError):
            guard(control, stand_in).invoke("hi")


RUNNING = {"invoke", "batch", "batch_as_completed", "stream", "transform"}


async def attempt(method, name, value):
    """Calls a method as a user would, and then whatever runnable it gives."""
    if name == "with_retry":
        method = functools.partial(method, stop_after_attempt=1)
    elif "batch" in name or name == "map":
        value = [value]
    elif name in ("transform", "atransform"):
        value = iter([value]) if name == "transform" else aiter_of(value)
    try:
        outcome = await done(method(value))
    except TypeError:
        outcome = await done(method())
    if inspect.isgenerator(outcome) or inspect.isasyncgen(outcome):
        await items(outcome)
    elif isinstance(outcome, Runnable):
        await outcome.ainvoke(value)


@pytest.mark.parametrize("kind", ["chain", "graph", "tool", "model"])
async def test_every_method_is_guarded_or_refused(kind, model, chat, lookup, ran):
    control = control_at("input", "pre_model_call", "pre_tool_call")
    graph, value = create_agent(chat, [lookup]), "forbidden"
    target, guard, value = {
        "chain": (RunnableLambda(ran.append), guard_langchain_runnable, value),
        "graph": (graph, guard_langchain_runnable, asking(value)),
        "tool": (lookup, guard_langchain_tool, value),
        "model": (chat, guard_langchain_model, value),
    }[kind]
    guarded, stopped = guard(control, target), set()
    with warnings.catch_warnings(action="ignore"):
        for name in {*public_names(target), *public_names(guarded)}:
            # Counting tokens would download a vocabulary.
            if "token" in name or name.startswith("model_") or name == "parse_file":
                continue
            with contextlib.suppress(Exception):
                try:
                    await attempt(getattr(guarded, name), name, value)
                except AgentControlBlocked:
                    stopped.add(name)
    assert (ran, model.requests) == ([], [])
    assert stopped >= RUNNING | {f"a{name}" for name in RUNNING} | {"astream_events", "with_retry"}
