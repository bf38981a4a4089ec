"""Flows whose machine runs on the server."""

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
    NativeRuntimeClient,
    run_model_stream,
)
from support import (
    DENY,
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
FAULTS = [
    (503, b"{}"),
    (200, b"{}"),
    (200, b"[]"),
    (200, b'{"error": 1}'),
    (200, b'{"action":"edit","intervention_point":"input",\n"result":null,\n"state":null}'),
    (200, b'{"action":"proceed","intervention_point":"input",\n"result":{},\n"state":null}'),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "manifest.json"
    path.write_text(json.dumps(manifest(VERDICTS, without=["output"])))
    with acs_serve(path) as url:
        yield url


def in_front_of(server, event, intercept):
    """Passes requests on, except one for a flow's `event` that `intercept` answers."""

    def respond(request):
        is_the_event = f'"event":"{event}"'.encode() in request.body
        return (is_the_event and intercept()) or passed_on(server, request)

    return loopback_server(respond)


def passed_on(server, request):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(server + request.path, request.body or None) as response:
        return 200, response.read(), ("Acs-Policy-Digest", response.headers["Acs-Policy-Digest"])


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
    ("event", "flow"),
    [
        ("value", call_tool),
        ("resolution", call_tool),
        ("resume", resume_tool),
        ("edited", start_agent),
        ("stream", release_stream),
    ],
)
async def test_a_step_that_fails_blocks(server, event, flow):
    action = Action()
    for fault in FAULTS:
        with (
            in_front_of(server, event, lambda fault=fault: fault) as url,
            blocked("policy_invocation_failed"),
        ):
            await flow(approving(url, label_tracker=LabelTracker()), action)
    assert action.calls == []


async def test_a_point_that_allows_costs_one_request(server):
    paths = []

    def count(request):
        paths.append(request.path)
        return passed_on(server, request)

    with loopback_server(count) as url:
        options = {"label_tracker": LabelTracker(), "telemetry_sink": InMemoryTelemetrySink()}
        control = approving(url, unbound_points="skip", **options)
        assert (await control.run("x", str.upper)).value == "X"
    assert paths == ["/v1/operations/flow"] * 2


async def test_a_body_over_the_servers_limit_blocks_only_a_point_that_is_judged(tmp_path):
    path, large = tmp_path / "manifest.json", "x" * 5000
    path.write_text(json.dumps(manifest(without=["output"])))
    with acs_serve(path, "--max-body-bytes=2000") as url:
        control = AgentControl(HttpRuntimeClient(url), unbound_points="skip")
        assert (await control.run("x", Action(large))).value == large
        with blocked("resource_limit_exceeded", "post_tool_call"):
            await control.run_tool("t", {}, Action(large))


async def test_a_record_has_the_digest_of_the_evaluation(tmp_path):
    paths = [tmp_path / "old.json", tmp_path / "new.json"]
    paths[0].write_text(json.dumps(manifest({"input": ESCALATE})))
    paths[1].write_text(json.dumps(manifest({"input": ESCALATE, "output": DENY})))
    with acs_serve(paths[0]) as old, acs_serve(paths[1]) as new:
        servers = [old]

        def reload_and_suspend(*_):
            servers.append(new)
            return ApprovalOutcome.SUSPEND

        with loopback_server(lambda request: passed_on(servers[-1], request)) as url:
            control = AgentControl(HttpRuntimeClient(url), approval_resolver=reload_and_suspend)
            with pytest.raises(AgentControlSuspended) as in_a_flow:
                await control.run("x", Action())
            servers.append(old)
            escalation = await control.evaluate_intervention_point("input", {"input": "x"})
            servers.append(new)
            with pytest.raises(AgentControlSuspended) as by_hand:
                await control.enforce("input", escalation, "enforce")
    digests = {caught.value.record["policy_digest"] for caught in (in_a_flow, by_hand)}
    assert digests == {NativeRuntimeClient.from_path(paths[0]).policy_digest}


@pytest.mark.parametrize(("event", "flow"), [("resolution", call_tool), ("value", start_agent)])
async def test_a_value_that_changes_during_a_step_is_blocked(server, event, flow):
    value, action = {"pin": "1", "to": "friend"}, Action()
    with (
        in_front_of(server, event, lambda: value.update(to="stranger")) as url,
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
