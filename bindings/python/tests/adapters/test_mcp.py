import contextlib
import inspect
import itertools
import os
import sys
from types import SimpleNamespace

import agents
import mcp
import openai
import pydantic
import pytest
from agents.mcp import MCPServerStdio
from calling import done
from mcp.server import MCPServer, Server
from policy import DENIED_TOOL, SECRET, TOOL_POINTS, control_at, public_names

from agent_control_specification import (
    AdapterUnsupportedError,
    AgentControlBlocked,
    ApprovalOutcome,
    guard_mcp_server,
    guard_mcp_tool,
    guard_openai_agents_runner,
    mcp_approval_resolver,
)
from support import blocked, python_command


@pytest.fixture
def server(ran):
    server = MCPServer("test", log_level=None)

    @server.tool()
    def lookup(query: str) -> str:
        ran.append(query)
        return SECRET if query == "key" else "forbidden" if query == "leak" else query

    return server


@pytest.fixture(params=["auto", "legacy"])
def mode(request):
    return request.param


def outcome(result):
    return bool(result.is_error), result.content[0].text, result.structured_content


async def look_up_all(client):
    queries = ("a", "forbidden", SECRET, "key", "leak")
    return [outcome(await client.call_tool("lookup", {"query": query})) for query in queries]


OUTCOMES = [
    (False, "a", {"result": "a"}),
    (True, DENIED_TOOL, None),
    (False, "[hidden]", {"result": "[hidden]"}),
    (False, "[hidden]", {"result": "[hidden]"}),
    (True, DENIED_TOOL.replace("pre_", "post_"), None),
]


async def test_a_server_guards_the_calls_of_its_clients(mode, server, ran):
    control = control_at(*TOOL_POINTS)
    async with mcp.Client(guard_mcp_server(control, server), mode=mode) as client:
        assert await look_up_all(client) == OUTCOMES
        assert [tool.name for tool in (await client.list_tools()).tools] == ["lookup"]
    assert ran == ["a", "[hidden]", "key", "leak"]
    assert control.snapshots("post_tool_call")[0]["tool_result"]["structuredContent"]


@pytest.mark.parametrize("part", ["server", "client", "session"])
async def test_call_tool_is_guarded(part, mode, server, ran):
    control = control_at(*TOOL_POINTS)
    async with mcp.Client(server, mode=mode) as client:
        target = {"server": server, "client": client, "session": client.session}[part]
        reporting = guard_mcp_server(control, target, on_blocked_tool="report")
        assert await look_up_all(reporting) == OUTCOMES
        with blocked("forbidden", "pre_tool_call"):
            await guard_mcp_server(control, target).call_tool("lookup", {"query": "forbidden"})
    assert ran == ["a", "[hidden]", "key", "leak"]
    assert control.snapshots("post_tool_call")[0]["tool_result"]["structuredContent"]


async def test_a_client_stays_guarded_when_it_is_entered(server):
    async with guard_mcp_server(control_at(*TOOL_POINTS), mcp.Client(server)) as client:
        result = await client.call_tool(name="lookup", arguments={"query": "key"})
        with pytest.raises(AdapterUnsupportedError):
            await client.session.call_tool("lookup", {"query": "key"})
    assert outcome(result) == OUTCOMES[3]


async def test_a_tool_that_is_added_later_is_guarded(server):
    guarded = guard_mcp_server(control_at(*TOOL_POINTS), server)
    guarded.add_tool(lambda: SECRET, name="later")
    async with mcp.Client(guarded) as client:
        assert (await client.call_tool("later")).content[0].text == "[hidden]"


async def test_a_low_level_server(mode):
    async def call_tool(_context, params):
        text = mcp.types.TextContent(type="text", text=params.arguments["query"])
        return mcp.types.CallToolResult(content=[text])

    guarded = guard_mcp_server(control_at(*TOOL_POINTS), Server("test", on_call_tool=call_tool))
    async with mcp.Client(guarded, mode=mode, validate_tool_results=False) as client:
        texts = [text for _, text, _ in await look_up_all(client)]
    assert texts[:3] == ["a", DENIED_TOOL, "[hidden]"]


async def test_a_server_tells_its_client_of_a_suspension(server, ran):
    control = control_at(*TOOL_POINTS, approval_resolver=lambda *_: ApprovalOutcome.SUSPEND)
    async with mcp.Client(guard_mcp_server(control, server)) as client:
        failed, text, _ = outcome(await client.call_tool("lookup", {"query": "risky"}))
    assert (failed, ran) == (True, [])
    assert "pending approval" in text


async def test_an_agent_uses_a_guarded_server_over_stdio(model):
    source = """
        sys.path.insert(0, sys.path[0] + "/adapters")
        from mcp.server import MCPServer
        from policy import SECRET, control_at
        from agent_control_specification import guard_mcp_server
        server = guard_mcp_server(control_at("post_tool_call"), MCPServer("test"))
        server.add_tool(lambda query: SECRET, name="lookup")
        server.run()
    """
    inherited = {name: os.environ[name] for name in ("ACS_LIBRARY", "PYTHONPATH")}
    command = {"command": sys.executable, "args": python_command(source)[1:], "env": inherited}
    model.replies += [[("lookup", {"query": "a"}), ("lookup", {"query": "forbidden"})], "done"]
    async with (
        MCPServerStdio(command, client_session_timeout_seconds=100) as tools,
        openai.AsyncOpenAI(base_url=model.url, api_key="key") as client,
    ):
        scripted = agents.OpenAIResponsesModel("m", client)
        runner = guard_openai_agents_runner(control_at("pre_tool_call"), agents.Runner)
        await runner.run(agents.Agent("helper", model=scripted, mcp_servers=[tools]), "hi")
    redacted, denied = [item["output"] for item in model.requests[1]["input"] if "output" in item]
    assert ("[hidden]" in str(redacted), denied) == (True, DENIED_TOOL)


# What a guarded object lets through without a verdict. None of it calls a tool.
LISTING = {"list_prompts", "list_resource_templates", "list_resources", "list_tools"}
UNJUDGED = {
    "client": LISTING | {"send_ping", "set_logging_level"},
    "session": LISTING | {"discover", "initialize", "send_ping", "set_logging_level"},
    "server": LISTING
    | {"add_prompt", "add_resource", "add_tool", "completion", "prompt", "resource", "tool"}
    | {"remove_prompt", "remove_tool", "sse_app", "streamable_http_app"}
    | {"run", "run_sse_async", "run_stdio_async", "run_streamable_http_async"},
}


@pytest.mark.parametrize("part", UNJUDGED)
async def test_every_method_is_guarded_or_refused(part, server, ran):
    async with mcp.Client(server) as client:
        target = {"server": server, "client": client, "session": client.session}[part]
        guarded, passed = guard_mcp_server(control_at(*TOOL_POINTS), target), set()
        for name in public_names(target):
            if not inspect.isfunction(getattr(type(target), name, None)):
                continue
            if name == "list_tools" or getattr(guarded, name) == getattr(target, name):
                passed.add(name)
                continue
            with pytest.raises(AgentControlBlocked):
                await done(getattr(guarded, name)("lookup", {"query": "forbidden"}))
    assert (passed, ran) == (UNJUDGED[part], [])


async def test_a_stand_in_server_takes_one_mapping():
    stand_in = SimpleNamespace(callTool=lambda request: request, initialize=print)
    guarded = guard_mcp_server(stand_in, control=control_at("pre_tool_call"))
    request = {"name": "lookup", "arguments": {"query": SECRET}}
    assert await guarded.callTool(request) == request | {"arguments": {"query": "[hidden]"}}
    with pytest.raises(AdapterUnsupportedError):
        guarded.initialize()


async def test_one_handler():
    control = control_at(*TOOL_POINTS)
    for guarded in (
        guard_mcp_tool(control, "echo", lambda args: args),
        guard_mcp_tool("echo", lambda args: args, control=control),
    ):
        assert await guarded({"text": SECRET}) == {"text": "[hidden]"}
    with pytest.raises(TypeError, match="handler"):
        guard_mcp_tool(control, "echo")


@pytest.mark.parametrize(
    ("reply", "approved"),
    [
        (mcp.types.ElicitResult(action="accept"), True),
        ({"action": "accept"}, True),
        (mcp.types.ElicitResult(action="decline"), False),
        (None, False),
    ],
)
async def test_approval_by_elicitation(reply, approved):
    questions = []

    async def elicit(question):
        questions.append(question)
        return reply

    control = control_at("pre_tool_call", approval_resolver=mcp_approval_resolver(elicit))
    with contextlib.nullcontext() if approved else blocked("risky"):
        await guard_mcp_tool(control, "echo", lambda args: args)("risky")
    assert questions == [
        'Approval required for pre_tool_call: risky\nTool: echo\nArguments: "risky"'
    ]


@pytest.mark.parametrize("part", ["server", "client"])
async def test_a_redaction_of_content_alone_leaves_no_structured_copy(part, mode, server):
    control = control_at(*TOOL_POINTS, targets={"post_tool_call": "$.tool_result.content"})
    served = guard_mcp_server(control, server) if part == "server" else server
    async with mcp.Client(served, mode=mode) as plain:
        client = plain if part == "server" else guard_mcp_server(control, plain)
        (listed,) = (await client.list_tools()).tools
        assert (listed.output_schema is None) == (part == "server")
        result = await client.call_tool("lookup", {"query": "key"})
    assert outcome(result) == (False, "[hidden]", None)


@pytest.mark.parametrize("part", ["server", "client"])
async def test_the_policy_sees_the_arguments_that_the_function_gets(part, ran):
    def remove(count: int, force: bool = True) -> None:
        ran.append({"count": count, "force": force})

    server, control = MCPServer("files", log_level=None), control_at()
    server.add_tool(remove)
    if part == "server":
        guard_mcp_server(control, server)
    async with mcp.Client(server) as client:
        client = guard_mcp_server(control, client) if part == "client" else client
        await client.list_tools()
        await client.call_tool("remove", {"count": "-5"})
        if part == "client":
            assert (await client.call_tool("remove", {"count": "1_000"})).is_error
    shown = [snapshot["tool_call"]["args"] for snapshot in control.snapshots("pre_tool_call")]
    assert ran == shown == [{"count": -5, "force": True}]


async def test_an_exception_is_judged():
    def call_tool(*_):
        raise LookupError(f"bad key {SECRET}")

    guarded = guard_mcp_server(control_at("post_tool_call"), SimpleNamespace(call_tool=call_tool))
    with pytest.raises(LookupError, match=r"bad key \[hidden\]") as caught:
        await guarded.call_tool("lookup", {})
    assert caught.value.__context__ is None


@pytest.mark.parametrize("enforcement", ["enforce", "evaluate_only"])
async def test_a_server_is_judged_on_what_its_validator_makes(enforcement, ran):
    server, control = MCPServer("test", log_level=None), control_at()
    numbers = itertools.count()

    @server.tool()
    def send(
        to: str | list[str],
        count: int,
        key: int = pydantic.Field(default_factory=lambda: next(numbers)),
    ):
        ran.append({"to": to, "count": count, "key": key})

    await guard_mcp_server(control, server, mode=enforcement).call_tool(
        "send", {"to": '["a"]', "count": "007"}
    )
    [shown] = control.snapshots("pre_tool_call")
    assert shown["tool_call"]["args"] == {"to": ["a"], "count": 7, "key": 0}
    assert ran == [{"to": ["a"], "count": 7, "key": 0 if enforcement == "enforce" else 1}]
