"""Flows whose operations run on the server."""

import json
import os
import sys
import urllib.request
import zipfile
from pathlib import Path

import pytest

from agent_control_specification import (
    AgentControl,
    AgentControlSuspended,
    ApprovalOutcome,
    ApprovalResolution,
    HttpRuntimeClient,
    InMemoryTelemetrySink,
    LabelTracker,
    run_model_stream,
)
from support import (
    ESCALATE,
    ROOT,
    Action,
    acs_serve,
    blocked,
    loopback_server,
    manifest,
    run,
    transform,
)

VERDICTS = {
    "pre_tool_call": ESCALATE | {"result_labels": ["asked"]},
    "post_tool_call": transform(".pin", "***"),
    "post_model_call": transform(".choices[0].message.content", "***"),
    "agent_startup": transform(".pin", "***"),
}
CHUNKS = [{"choices": [{"index": 0, "delta": {"content": "a"}, "finish_reason": "stop"}]}]
FAULTS = [(503, b"{}"), (200, b"{}"), (200, b"[]"), (200, b'{"result": 1, "edits": null}')]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "manifest.json"
    path.write_text(json.dumps(manifest(VERDICTS, without=["output"])))
    with acs_serve(path) as url:
        yield url


def in_front_of(server, operation, intercept):
    """Passes requests on, except one for `operation` that `intercept` answers."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def respond(request):
        if request.path == f"/v1/operations/{operation}" and (answer := intercept()):
            return answer
        with opener.open(server + request.path, request.body or None) as response:
            return 200, response.read()

    return loopback_server(respond)


def approving(url, **options):
    client = HttpRuntimeClient(url)
    return AgentControl(client, approval_resolver=lambda *_: ApprovalOutcome.ALLOW, **options)


def test_a_wheel_without_the_library_runs_every_flow(server, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    without_tools = os.environ | {"ACS_NO_LIBRARY": "1", "PATH": ""}
    run(build, cwd=ROOT / "bindings/python", env=without_tools)
    [wheel] = tmp_path.glob("*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "site")

    host = [sys.executable, "-S", Path(__file__).with_name("remote_host.py"), server]
    env = os.environ | {"ACS_LIBRARY": "", "PYTHONPATH": str(tmp_path / "site")}
    assert json.loads(run(host, env=env)) == {
        "library": ["cannot", "load"],
        "approved and transformed": {"pin": "***"},
        "labels": ["asked"],
        "events": ["escalate", "transform"],
        "metrics": ["escalate", "transform"],
        "resumed": {"pin": "***"},
        "stream": "***",
        "unbound": "runtime_error:intervention_point_unknown",
        "skipped": "x",
        "refusal": "runtime_error:request_invalid",
    }


def call_tool(control, action, args=None):
    return control.run_tool("t", args or {}, action)


async def start_agent(control, action, agent=None):
    async with control.guard_session(agent or {"pin": "1"}) as session:
        action(session.agent)


async def resume_tool(control, action):
    suspending = AgentControl(
        control.runtime_client, approval_resolver=lambda *_: ApprovalOutcome.SUSPEND
    )
    with pytest.raises(AgentControlSuspended) as caught:
        await call_tool(suspending, action)
    approval = ApprovalResolution.allow(caught.value.result.action_identity)
    await control.resume(caught.value.record, approval, action)


async def release_stream(control, action):
    action((await run_model_stream(control, {}, lambda _: CHUNKS)).stream)


@pytest.mark.parametrize(
    ("operation", "flow"),
    [
        ("plan_flow", lambda control, action: control.run("x", action)),
        ("carry_labels", call_tool),
        ("approval_begin", call_tool),
        ("approval_check", call_tool),
        ("approval_resume", resume_tool),
        ("write_back", start_agent),
        ("stream_assemble", release_stream),
        ("stream_synthesize", release_stream),
    ],
)
async def test_an_operation_that_fails_blocks(server, operation, flow):
    action = Action()
    for fault in FAULTS:
        is_empty_stream = (operation, fault) == ("stream_synthesize", (200, b"{}"))
        with (
            in_front_of(server, operation, lambda fault=fault: fault) as url,
            blocked("streaming_unsupported" if is_empty_stream else "policy_invocation_failed"),
        ):
            await flow(approving(url, label_tracker=LabelTracker()), action)
    assert action.calls == []


@pytest.mark.parametrize(
    ("operation", "flow"), [("approval_check", call_tool), ("write_back", start_agent)]
)
async def test_a_value_that_changes_during_an_operation_is_blocked(server, operation, flow):
    value, action = {"pin": "1", "to": "friend"}, Action()
    with (
        in_front_of(server, operation, lambda: value.update(to="stranger")) as url,
        blocked("approval_action_mismatch"),
    ):
        await flow(approving(url), action, value)
    assert action.calls == []


async def test_an_outage_is_reported_and_blocks_only_when_enforcing():
    sink, action = InMemoryTelemetrySink(), Action()
    with loopback_server(lambda _: (503, b"{}")) as url:
        control = approving(url, telemetry_sink=sink, label_tracker=LabelTracker())
        with blocked("policy_invocation_failed"):
            await control.run_tool("t", "enforced", action)
        call = await control.run_tool("t", "observed", action, mode="evaluate_only")
    assert (action.calls, call.pre_tool_call_result.verdict.decision) == (["observed"], "deny")
    reasons = [event.reason_code for event in sink.events]
    assert reasons == ["runtime_error:policy_invocation_failed"] * 3
