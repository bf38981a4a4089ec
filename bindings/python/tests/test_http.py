import asyncio
import socket
import threading

import pytest

from agent_control_specification import (
    AgentControl,
    AgentControlSuspended,
    ApprovalOutcome,
    ApprovalResolution,
    HttpRuntimeClient,
    InMemoryTelemetrySink,
)
from support import (
    DEMO,
    Action,
    acs_serve,
    blocked,
    explanation,
    loopback_server,
)

TOKEN = "a-token-for-the-tests"
SNAPSHOT = {"tool_call": {"name": "find_order", "args": {}}}
ALLOWED = b'{"verdict": {"decision": "allow"}}'


@pytest.fixture(scope="module")
def server():
    with acs_serve(DEMO, ACS_SERVE_TOKEN=TOKEN) as url:
        yield url


async def test_the_server_gives_the_librarys_answers(server):
    sink = InMemoryTelemetrySink()
    remote = AgentControl(HttpRuntimeClient(server, token=TOKEN), telemetry_sink=sink)
    local, tool = AgentControl.from_path(DEMO), Action({"card": "1"})
    results = await asyncio.gather(*(remote.run_tool("find_customer", n, tool) for n in range(20)))
    assert results == [await local.run_tool("find_customer", n, tool) for n in range(20)]
    assert results[0].value == {"card": "[hidden]"}
    digests = [event.metadata["policy_digest"] for event in sink.events]
    assert digests == [local.runtime_client.policy_digest] * 40
    with blocked("staff_only"):
        await remote.run_tool("delete_account", {}, tool)


async def test_suspend_and_resume(server):
    client = HttpRuntimeClient(server + "/", token=TOKEN)
    control = AgentControl(client, approval_resolver=lambda *_: ApprovalOutcome.SUSPEND)
    with pytest.raises(AgentControlSuspended) as caught:
        await control.run_tool("refund", {"amount": 500}, Action())
    approval = ApprovalResolution.allow(caught.value.result.action_identity)
    assert (await control.resume(caught.value.record, approval, Action())).value == "done"


async def assert_denies(client, mentions):
    control, action = AgentControl(client), Action()
    result = await control.evaluate_intervention_point("pre_tool_call", SNAPSHOT)
    assert result.verdict.reason == "runtime_error:policy_invocation_failed"
    assert mentions in explanation(result)
    with blocked("policy_invocation_failed"):
        await control.run_tool("find_order", {}, action)
    assert action.calls == []


async def test_a_wrong_token_denies(server):
    await assert_denies(HttpRuntimeClient(server, token="wrong"), "401")


async def test_an_unreachable_server_denies():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        await assert_denies(HttpRuntimeClient(f"http://{address}", timeout=5), address)


@pytest.mark.parametrize(
    ("answer", "mentions"),
    [
        ((500, ALLOWED), "500"),
        ((503, ALLOWED), "overloaded"),
        ((404, b"{}"), "upgrade the server"),
        ((307, ALLOWED, ("Location", "/elsewhere")), "307"),
        ((200, b"<html>"), "acs serve"),
        ((200, b"[]"), "acs serve"),
        ((200, ALLOWED + b"junk"), "acs serve"),
        ((200, b'{"verdict": {"decision": "fine"}}'), "acs serve"),
    ],
)
async def test_a_bad_answer_denies(answer, mentions):
    paths = []
    with loopback_server(lambda request: paths.append(request.path) or answer) as url:
        await assert_denies(HttpRuntimeClient(url), mentions)
    assert paths == ["/v1/evaluate", "/v1/operations/flow"]


async def test_a_connection_that_the_server_closed_is_replaced():
    def promise_to_keep_alive(request):
        request.protocol_version = "HTTP/1.1"
        return 200, ALLOWED

    with loopback_server(promise_to_keep_alive) as url:
        control = AgentControl(HttpRuntimeClient(url))
        results = [await control.evaluate_intervention_point("input", {}) for _ in range(3)]
    assert [result.verdict.decision for result in results] == ["allow"] * 3


async def test_a_silent_server_times_out():
    released = threading.Event()
    with loopback_server(lambda _: released.wait(60) and (200, ALLOWED)) as url:
        await assert_denies(HttpRuntimeClient(url, timeout=0.05), "no answer within")
        released.set()


@pytest.mark.parametrize(
    ("url", "token"),
    [("localhost:1", None), ("http://u:p@127.0.0.1", None), ("http://127.0.0.1", "a\r\nX: y")],
)
def test_a_bad_address_or_token_is_refused_at_once(url, token):
    with pytest.raises(ValueError, match=r"url|token"):
        HttpRuntimeClient(url, token=token)
