"""Graphs and chains that are wrapped whole: their streams, their pauses and their fallbacks."""

import re

import pytest
from calling import items
from graphs import asking, tool_graph
from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt
from policy import MODEL_POINTS, SECRET, control_at, lookups

from agent_control_specification import (
    AdapterUnsupportedError,
    ApprovalOutcome,
    guard_langchain_runnable,
    guard_langchain_tool,
)
from support import blocked, rego_control

THREAD = {"configurable": {"thread_id": "1"}}
STREAMS = pytest.mark.parametrize("method", ["stream", "astream"])


def saving(graph):
    return graph.copy({"checkpointer": InMemorySaver()})


def writer_graph():
    def write(_state):
        get_stream_writer()({"note": SECRET})
        return {"messages": [("ai", f"it is {SECRET}")]}

    return StateGraph(MessagesState).add_node(write).add_edge(START, "write").compile()


@STREAMS
@pytest.mark.parametrize("shape", [{}, {"subgraphs": True}, {"version": "v2"}], ids=str)
@pytest.mark.parametrize("mode", [None, "values", "custom", ["updates", "custom"]], ids=str)
async def test_a_stream_is_the_graphs_own_with_its_secrets_hidden(mode, shape, method):
    graph, given = writer_graph(), {"messages": [{"role": "user", "content": "hi", "id": "1"}]}
    guarded = guard_langchain_runnable(control_at("output"), graph)
    own, judged = [
        await items(getattr(g, method)(given, stream_mode=mode, **shape)) for g in (graph, guarded)
    ]

    def spelt(events):
        return re.sub(r"id='[^']*'", "", repr(events)).replace("(", "[").replace(")", "]")

    assert spelt(judged) == spelt(own).replace(SECRET, "[hidden]")


@pytest.mark.parametrize("mode", ["debug", "checkpoints", "tasks"])
def test_a_mode_that_output_cannot_read_is_refused(mode):
    with pytest.raises(AdapterUnsupportedError):
        list(
            guard_langchain_runnable(control_at(), writer_graph()).stream(
                asking("hi"), stream_mode=mode
            )
        )


def test_an_approved_output_is_streamed(model, chat):
    model.replies += ["it is risky"]
    asked = []
    control = control_at(
        "output", approval_resolver=lambda *_: asked.append(1) or ApprovalOutcome.ALLOW
    )
    stream = guard_langchain_runnable(control, tool_graph(chat, [])).stream(
        asking("hi"), stream_mode="messages"
    )
    assert ("".join(chunk.text for chunk, _ in stream), asked) == ("it is risky", [1])


def test_a_policy_that_redacts_only_the_finished_output_stops_a_stream():
    control = rego_control("""verdict := {"decision": "transform", "transform": emptied} if {
        emptied := {"path": "$policy_target", "value": {}}
        input.intervention_point == "output"
        not input.snapshot.stream_unfinished
    } else := {"decision": "allow"}""")
    with blocked("streaming_unsupported", "output"):
        next(guard_langchain_runnable(control, writer_graph()).stream(asking("hi")))


async def test_no_fallback_inside_the_guard_runs_after_a_block(invoke, chat, ran):
    chain = chat.with_fallbacks([RunnableLambda(ran.append)])
    with blocked("forbidden", "pre_model_call"):
        await invoke(guard_langchain_runnable(control_at(*MODEL_POINTS), chain), "forbidden")
    assert ran == []


async def test_an_answer_is_for_the_call_that_it_names(invoke, model, chat, lookup, ran):
    model.replies += [lookups("risky a", "risky b"), "done"]
    graph = saving(tool_graph(chat, [lookup]))
    agent = guard_langchain_runnable(control_at("pre_tool_call"), graph, pause_for_approval=True)
    state = await invoke(agent, asking("hi"), THREAD)
    for answer in (
        {"approved": True},
        {"approved": False, "id": "call_1_0"},
        {"approved": True, "id": "call_1_1"},
    ):
        assert ("__interrupt__" in state, ran) == (True, [])
        state = await invoke(agent, Command(resume=answer), THREAD)
    assert (state["messages"][-1].text, ran) == ("done", ["risky b"])


async def test_a_resolver_can_interrupt(invoke, model, chat, lookup, ran):
    model.replies += [lookups("risky"), "done"]
    control = control_at(
        "pre_tool_call", approval_resolver=lambda *_: ApprovalOutcome(interrupt("may I?"))
    )
    agent = guard_langchain_runnable(control, saving(tool_graph(chat, [lookup])))
    assert (await invoke(agent, asking("hi"), THREAD))["__interrupt__"][0].value == "may I?"
    await invoke(agent, Command(resume="allow"), THREAD)
    assert ran == ["risky"]


async def test_a_tool_by_itself_finds_its_session_in_the_config(invoke):
    @tool
    def double(number: int = 4) -> int:
        """Doubles."""
        return number * 2

    control = rego_control("""verdict := {"decision": "deny", "reason": "twice"} if {
        input.snapshot.envelope.budgets.tool_call_count > 0
    } else := {"decision": "allow"}""")
    guarded = guard_langchain_tool(control, double, session=True)
    assert (
        await invoke(guarded, {}, THREAD)
        == await invoke(guarded, {}, {"configurable": {"thread_id": 2}})
        == 8
    )
    with blocked("twice", "pre_tool_call"):
        await invoke(guarded, {}, THREAD)


def test_a_model_that_goes_past_the_hooks_is_refused(model, chat, monkeypatch):
    model.replies += [SECRET]
    guarded = guard_langchain_runnable(control_at(*MODEL_POINTS), chat)
    guard_langchain_runnable(control_at(), RunnableLambda(str)).invoke("installs the hooks")
    monkeypatch.setattr(
        BaseChatModel, "_generate_with_cache", BaseChatModel._generate_with_cache.__wrapped__
    )
    with pytest.raises(AdapterUnsupportedError):
        guarded.invoke("hi")
