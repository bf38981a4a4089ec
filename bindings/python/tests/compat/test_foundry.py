import contextlib
import json
from types import SimpleNamespace

import pytest
from azure.ai.agents import AgentsClient, aio
from azure.core.pipeline.policies import SansIOHTTPPolicy
from foundry_service import FoundryService

from adapters.policy import SECRET, TOOL_POINTS, control_at
from agent_control_specification import (
    AgentControlSuspended,
    ApprovalResolution,
    guard_foundry_agent,
)
from support import blocked, loopback_server


@pytest.fixture(params=[AgentsClient, aio.AgentsClient], ids=["sync", "async"])
def foundry(request):
    service, ran = FoundryService(), []

    def post(text, public=True):
        ran.append(text)
        return {"posted": f"{text} by {SECRET}"}

    async def fail():
        raise KeyError(SECRET)

    @contextlib.asynccontextmanager
    async def connect(control):
        # The client sends no token over plain HTTP, so it gets a policy that sends none.
        client = request.param(url, object(), authentication_policy=SansIOHTTPPolicy())
        try:
            yield guard_foundry_agent(control, client, tools={"post": post, "fail": fail})
        finally:
            if closing := client.close():
                await closing

    with loopback_server(service) as url:
        yield SimpleNamespace(service=service, ran=ran, connect=connect)


async def test_calls_and_results_are_redacted(foundry):
    foundry.service.ask_for(("post", json.dumps({"text": SECRET})))
    control = control_at(*TOOL_POINTS)
    async with foundry.connect(control) as client:
        run = await client.create_thread_and_run("agent_1", content="hi", poll_interval=0)
    assert (run.status, foundry.ran) == ("completed", ["[hidden]"])
    assert foundry.service.messages == [{"role": "user", "content": "hi"}]
    assert foundry.service.outputs == ['{"posted":"[hidden] by [hidden]"}']
    call = {"name": "post", "id": "call_0", "args": {"text": SECRET, "public": True}}
    ids = {"thread_id": "thread_1", "run_id": "run_1", "agent_id": "agent_1"}
    assert control.snapshots("pre_tool_call") == [ids | {"tool_call": call}]


async def test_the_model_hears_of_a_refusal_and_of_no_errors_text(foundry):
    malformed = [("post", text) for text in ("{", "[]", '{"text": "a", "text": "b"}')]
    foundry.service.ask_for(("post", '{"text": "forbidden"}'), ("absent", "{}"), *malformed)
    foundry.service.ask_for(("fail", ""))
    async with foundry.connect(control_at(*TOOL_POINTS)) as client:
        await client.run_until_complete("thread_1", "run_1", poll_interval=0)
    *refusals, failure = map(json.loads, foundry.service.outputs)
    assert [refusal["agent_control"] for refusal in refusals] == ["blocked"] * 5
    assert (refusals[0]["reason"], foundry.ran) == ("forbidden", [])
    assert failure == {"agent_control": "error", "error": "KeyError"}


async def test_a_suspended_run_goes_on_without_repeating_a_tool(foundry):
    foundry.service.ask_for(("post", '{"text": "first"}'), ("post", '{"text": "risky"}'))
    async with foundry.connect(control_at("pre_tool_call")) as client:

        async def go_on(resolve):
            return await client.run_until_complete(
                "thread_1",
                "run_1",
                poll_interval=0,
                approval_resolver=lambda _, result: resolve(action_identity=result.action_identity),
            )

        with pytest.raises(AgentControlSuspended):
            await go_on(ApprovalResolution.suspend)
        assert (foundry.ran, foundry.service.outputs) == (["first"], [])
        await go_on(ApprovalResolution.allow)
    assert (foundry.ran, len(foundry.service.outputs)) == (["first", "risky"], 2)


async def test_other_actions_and_endless_runs_are_refused(foundry):
    foundry.service.ask_for(("post", '{"text": "a"}'))
    foundry.service.actions.append({"type": "submit_tool_approval"})
    async with foundry.connect(control_at()) as client:
        for rounds, ran in (0, []), (5, ["a"]):
            with blocked("adapter_unsupported"):
                await client.run_until_complete(
                    "thread_1", "run_1", poll_interval=0, max_rounds=rounds
                )
            assert foundry.ran == ran


async def test_the_clients_own_tool_loops_are_refused(foundry):
    async with foundry.connect(control_at()) as client:
        for route in (
            *(client.enable_auto_function_calls, client.create_thread_and_process_run),
            *(client.runs.create_and_process, client.runs.stream, client.send_request),
            *(client.runs.submit_tool_outputs, client.runs.submit_tool_outputs_stream),
        ):
            with blocked("adapter_unsupported"):
                route()
