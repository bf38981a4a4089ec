import json
import pickle
import warnings

import pydantic
import pytest
from calling import items
from graphs import asking, tool_outputs
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ToolRetryMiddleware,
    wrap_model_call,
    wrap_tool_call,
)
from langchain.agents.structured_output import ProviderStrategy, ToolStrategy
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import StructuredTool, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from policy import DENIED_TOOL, MODEL_POINTS, SECRET, TOOL_POINTS, control_at, lookups

from agent_control_specification import AdapterUnsupportedError, AgentControlBlocked
from agent_control_specification.adapters.langchain import AcsMiddleware
from support import blocked

THREAD = {"configurable": {"thread_id": "1"}}


class Login(pydantic.BaseModel):
    key: str


def agent_with(control, chat, tools=(), before=(), after=(), **fields):
    middleware = [*before, AcsMiddleware(control), *after]
    return create_agent(chat, tools, middleware=middleware, checkpointer=InMemorySaver(), **fields)


async def test_what_the_policy_sees(invoke, model, chat, lookup):
    model.replies += [lookups("a"), "done"]
    control = control_at()
    await invoke(agent_with(control, chat, [lookup], system_prompt="be kind"), asking("hi"), THREAD)
    assert control.points == ["input", *MODEL_POINTS, *TOOL_POINTS, *MODEL_POINTS, "output"]
    assert control.snapshots("output") == [{"input": "hi", "output": "done"}]
    request = control.snapshots("pre_model_call")[0]["model_request"]
    assert [message["content"] for message in request["messages"]] == ["be kind", "hi"]
    assert (request["model"], request["tools"]) == ("m", [{"name": "lookup"}])


@pytest.mark.parametrize("point", ["post_model_call", "output"])
@pytest.mark.parametrize("strategy", [ProviderStrategy, ToolStrategy])
async def test_a_structured_answer_is_redacted_everywhere(strategy, point, invoke, model, chat):
    login = {"key": SECRET}
    model.replies += [json.dumps(login) if strategy is ProviderStrategy else [("Login", login)]]
    control = control_at(point)
    state = await invoke(
        agent_with(control, chat, response_format=strategy(Login)), asking("a"), THREAD
    )
    assert (state["structured_response"], SECRET in repr(state)) == (Login(key="[hidden]"), False)
    assert [list(shown["output"]) for shown in control.snapshots("output")] == [["key"]]


async def test_a_result_that_ends_the_run_passes_output(invoke, model, chat, lookup):
    model.replies += [lookups("key")]
    lookup.return_direct = True
    state = await invoke(agent_with(control_at("output"), chat, [lookup]), asking("hi"), THREAD)
    assert state["messages"][-1].text == '{"found": "[hidden]"}'


async def test_a_tool_with_a_json_schema_gets_what_was_judged(invoke, model, chat, ran):
    def remove(count, force=True):
        ran.append((count, force))

    schema = {"type": "object", "properties": {"count": {"type": "integer"}}}
    remover = StructuredTool(name="remove", description="Removes.", args_schema=schema, func=remove)
    model.replies += [[("remove", {"count": "5"}), ("remove", {"count": "many"})], "done"]
    control = control_at()
    await invoke(agent_with(control, chat, [remover]), asking("hi"), THREAD)
    assert [shown["tool_call"]["args"] for shown in control.snapshots("pre_tool_call")] == [
        {"count": 5, "force": True}
    ]
    assert (ran, "must be of type integer" in tool_outputs(model.requests[1])[1]) == (
        [(5, True)],
        True,
    )


async def test_the_text_of_a_rejection_by_the_schema_is_judged(invoke, model, chat):
    class Query(pydantic.BaseModel):
        user: str

        @pydantic.field_validator("user")
        @classmethod
        def refuse(cls, _user):
            raise ValueError(f"that user has the key {SECRET}")

    find = StructuredTool(name="find", description="Finds.", args_schema=Query, func=print)
    model.replies += [[("find", {"user": "ann"})], "done"]
    await invoke(agent_with(control_at("post_tool_call"), chat, [find]), asking("hi"), THREAD)
    assert "the key [hidden]" in tool_outputs(model.requests[1])[0]


@pytest.mark.parametrize("answer", [True, False, {"approved": True}, "yes", {"approved": "true"}])
async def test_only_a_plain_yes_approves(answer, invoke, model, chat, lookup, ran):
    model.replies += [lookups("risky"), "done"]
    agent = agent_with(control_at("pre_tool_call"), chat, [lookup])
    [pause] = (await invoke(agent, asking("hi"), THREAD))["__interrupt__"]
    call = {"name": "lookup", "id": "call_1_0", "args": {"query": "risky"}}
    assert pause.value == {"tool_call": call, "reason": "risky", "message": None}
    state = await invoke(agent, Command(resume=answer), THREAD)
    assert (state["messages"][-1].text, ran) == (
        "done",
        ["risky"] * (answer in (True, {"approved": True})),
    )


async def test_a_retry_does_not_ask_again(invoke, model, chat, ran):
    @tool
    def flaky(query: str) -> str:
        """Fails once."""
        ran.append(query)
        return str(1 / (len(ran) - 1))

    model.replies += [[("flaky", {"query": "risky"})], "done"]
    agent = agent_with(
        control_at("pre_tool_call"), chat, [flaky], [ToolRetryMiddleware(initial_delay=0)]
    )
    await invoke(agent, asking("hi"), THREAD)
    assert "__interrupt__" not in await invoke(agent, Command(resume=True), THREAD)


async def test_middleware_after_it_cannot_run_a_blocked_tool(model, chat, lookup, ran):
    model.replies += [lookups("forbidden"), "done"]
    agent = agent_with(control_at(*TOOL_POINTS), chat, [lookup], after=[ToolRetryMiddleware()])
    agent.invoke(asking("hi"), THREAD)
    assert (ran, tool_outputs(model.requests[1])) == ([], [DENIED_TOOL])


def test_middleware_that_answers_in_its_place_is_refused(model, chat, lookup):
    @wrap_tool_call
    def cached(request, _handler):
        return ToolMessage(SECRET, tool_call_id=request.tool_call["id"])

    model.replies += [lookups("a"), "unused"]
    with pytest.raises(AdapterUnsupportedError):
        agent_with(control_at(), chat, [lookup], after=[cached]).invoke(asking("hi"), THREAD)
    assert model.replies == ["unused"]


@pytest.mark.parametrize("version", ["v2", "v3"])
async def test_event_streams_have_only_judged_text(version, model, chat):
    model.replies += [f"it is {SECRET}"]
    agent = agent_with(control_at("output"), chat)
    with warnings.catch_warnings(action="ignore"):
        stream = agent.astream_events(asking("hi"), THREAD, version=version)
        events = repr(await items(await stream if version == "v3" else stream))
    assert ("[hidden]" in events, "sk-" in events) == (True, False)


def test_a_block_can_be_pickled(model, chat):
    model.replies += ["forbidden"]
    with blocked("forbidden", "output") as caught:
        agent_with(control_at("output"), chat).invoke(asking("hi"), THREAD)
    assert type(pickle.loads(pickle.dumps(caught.value))) is AgentControlBlocked


def test_a_manifest_for_tools_alone_works(model, chat, lookup):
    model.replies += [lookups("a"), "done"]
    control = control_at(without=("input", "output", *MODEL_POINTS))
    assert (
        len(
            list(
                agent_with(control, chat, [lookup]).stream(
                    asking("hi"), THREAD, stream_mode="messages"
                )
            )
        )
        > 3
    )
    assert control.points == [*TOOL_POINTS]


def test_a_run_without_a_thread_has_no_session(model, chat):
    agent = create_agent(chat, middleware=[AcsMiddleware(control_at(), session=True)])
    with blocked("request_invalid", "input"):
        agent.invoke(asking("hi"))


def test_a_version_without_a_hook_is_refused(monkeypatch):
    monkeypatch.delattr(AgentMiddleware, "awrap_tool_call")
    with pytest.raises(AdapterUnsupportedError) as refused:
        AcsMiddleware(control_at())
    assert "has no AgentMiddleware.awrap_tool_call" in refused.value.result.verdict.message


def test_an_answer_from_a_cache_passes_output(model, chat):
    model.replies += [f"it is {SECRET}"]
    earlier = agent_with(control_at(), chat).invoke(asking("hi"), THREAD)["messages"][-1]
    cache = wrap_model_call(lambda _request, _handler: earlier.model_copy(), name="Cache")
    state = agent_with(control_at("output"), chat, before=[cache]).invoke(asking("hi"), THREAD)
    assert [message.text for message in state["messages"]] == ["hi", "it is [hidden]"]


async def test_a_history_from_the_caller_passes_input_once(invoke, model, chat):
    model.replies += ["done"] * 2
    control = control_at("input")
    agent = agent_with(control, chat)
    history = [("user", SECRET), AIMessage("ok"), ("user", "two"), AIMessage("Sure:")]
    await invoke(agent, {"messages": history}, THREAD)
    await invoke(agent, asking("three"), THREAD)
    assert [shown["input"] for shown in control.snapshots("input")] == [SECRET, "two", "three"]
    assert SECRET not in json.dumps(model.requests)


@pytest.mark.parametrize("guarded", [False, True])
def test_a_model_inside_a_tool_streams_only_through_a_guard(guarded, model, chat):
    control = control_at("output")
    inner = create_agent(chat, middleware=[AcsMiddleware(control)] if guarded else [])

    def ask() -> str:
        """Asks."""
        return (inner.invoke(asking("x")) if guarded else chat.invoke("x")) and "asked"

    model.replies += [[("ask", {})], f"inner {SECRET}. ", "done"]
    agent = agent_with(control, chat, [ask])
    stream = agent.stream(asking("hi"), THREAD, stream_mode="messages", subgraphs=True)
    text = "".join(chunk.text for _, (chunk, _) in stream if chunk.type != "tool")
    assert text == ("inner [hidden]. done" if guarded else "done")


def test_callbacks_of_a_model_that_always_streams_hear_permitted_text(model, chat):
    class Listener(BaseCallbackHandler):
        text = ""

        def on_llm_new_token(self, *_token, chunk, **_details):
            self.text += chunk.text

    model.replies += [f"it is {SECRET}"]
    agent = agent_with(control_at("output"), chat.model_copy(update={"streaming": True}))
    agent.invoke(asking("hi"), THREAD | {"callbacks": [listener := Listener()]})
    assert listener.text == "it is [hidden]"


def test_a_redacted_exception_is_still_retried_by_its_class(model, chat, ran):
    class ApiError(Exception):
        def __init__(self, status, body):
            super().__init__(f"{status} {body}")
            self.status = status

    def fetch() -> str:
        """Fetches."""
        ran.append("fetch")
        raise ApiError(503, SECRET)

    model.replies += [[("fetch", {})], "done"]
    is_busy = lambda error: isinstance(error, ApiError) and error.status == 503  # noqa: E731
    retry = ToolRetryMiddleware(max_retries=1, initial_delay=0, retry_on=is_busy)
    agent_with(control_at("post_tool_call"), chat, [fetch], [retry]).invoke(asking("hi"), THREAD)
    assert (len(ran), "503 [hidden]" in json.dumps(model.requests[-1])) == (2, True)


@pytest.mark.parametrize(
    "error",
    [
        ExceptionGroup("failed", [ValueError(SECRET)]),
        UnicodeDecodeError("utf-8", SECRET.encode(), 0, 1, "bad"),
    ],
)
def test_what_only_an_exceptions_repr_shows_is_judged(error, model, chat):
    def fetch() -> str:
        """Fetches."""
        raise error

    model.replies += [[("fetch", {})], "done"]
    telling = ToolRetryMiddleware(max_retries=0, on_failure=repr)
    agent_with(control_at("post_tool_call"), chat, [fetch], [telling]).invoke(asking("hi"), THREAD)
    told = json.dumps(model.requests[-1])
    assert ("[hidden]" in told, SECRET in told) == (True, False)
