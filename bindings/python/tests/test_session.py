import asyncio
import contextvars
import re
import threading

import pytest

from agent_control_specification import (
    AgentControl,
    ApprovalOutcome,
    HostSession,
    LabelTracker,
    SnapshotBuilder,
    run_sync,
)
from support import DENY, ESCALATE, annotated_control, control_with, manifest, transform

user = contextvars.ContextVar("user")


async def current_user():
    await asyncio.sleep(0)
    return user.get()


def test_run_sync_without_a_loop():
    user.set("ada")
    assert run_sync(current_user()) == run_sync(current_user(), timeout=60) == "ada"


async def test_run_sync_inside_a_loop():
    with pytest.raises(LookupError):
        contextvars.Context().run(run_sync, current_user())
    user.set("bo")
    assert run_sync(current_user()) == "bo"


def test_run_sync_cancels_after_its_timeout():
    cancelled = threading.Event()

    async def forever():
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.set()

    with pytest.raises(TimeoutError):
        run_sync(forever(), timeout=0.01)
    assert cancelled.wait(60)


def test_the_envelope():
    builder = SnapshotBuilder("a", tenant_id="t", trace_id="x", session_started_at="then")
    builder.record_tool_call()
    builder.record_tokens(5)
    builder.record_cost(0.5)
    builder.record_elapsed(2)
    snapshot = builder.snapshot("input", input=1, envelope="forged")
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}\+00:00", snapshot["envelope"].pop("timestamp"))
    budgets = {"tool_call_count": 1, "token_count": 5, "elapsed_seconds": 2.0, "cost_usd": 0.5}
    assert snapshot == {
        "input": 1,
        "envelope": {
            "agent": {"id": "a", "version": "1.0.0", "name": "a"},
            "session": {"id": "session-1", "started_at": "then"},
            "intervention_point": "input",
            "budgets": budgets,
            "tenant": {"id": "t", "name": "t"},
            "trace": {"trace_id": "x"},
        },
    }
    builder.reset_counters()
    assert builder.envelope("input")["budgets"] == dict.fromkeys(budgets, 0)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: SnapshotBuilder(""),
        lambda: SnapshotBuilder("a", token_count=-1),
        lambda: SnapshotBuilder("a").record_tool_call(True),
        lambda: SnapshotBuilder("a").record_cost(float("nan")),
    ],
)
def test_bad_ids_and_counters(misuse):
    with pytest.raises(ValueError, match="must be"):
        misuse()


CALL = {"name": "t", "id": "call-1", "args": 1}
REQUEST = {"model": "m", "messages": ["a"], "seed": 1}


@pytest.mark.parametrize(
    ("call", "body"),
    [
        (lambda s: s.agent_startup(), {"agent": {}}),
        (lambda s: s.input("hi"), {"input": {"body": "hi"}}),
        (
            lambda s: s.pre_model_call(REQUEST),
            {"model": "m", "messages": ["a", {"seed": 1}], "tools": [], "model_request": REQUEST},
        ),
        (lambda s: s.post_model_call("r"), {"response": "r", "model_response": "r"}),
        (lambda s: s.pre_tool_call(tool_name="t", args=1), {"tool_call": CALL}),
        (
            lambda s: s.post_tool_call(tool_name="t", args=1, result=2),
            {"tool_call": CALL, "tool_result": {"value": 2, "error": None, "duration_ms": None}},
        ),
        (lambda s: s.output("o"), {"response": {"content": "o"}, "output": "o"}),
        (lambda s: s.agent_shutdown(), {"summary": {}}),
    ],
)
async def test_a_sessions_snapshots(call, body):
    for control in (control_with(), annotated_control(lambda *_: 1)):
        result = call(HostSession(control, agent_id="a"))
        snapshot = result.policy_input["snapshot"]
        assert result.verdict.decision == "allow"
        assert snapshot.pop("envelope")["agent"]["id"] == "a"
        assert snapshot == body


async def never(*_):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    ("resolver", "options", "decision", "reason"),
    [
        (lambda *_: ApprovalOutcome.ALLOW, {}, "allow", "ask"),
        (lambda *_: ApprovalOutcome.SUSPEND, {}, "escalate", "ask"),
        (lambda *_: ApprovalOutcome.ALLOW, {"mode": "evaluate_only"}, "escalate", "ask"),
        (None, {}, "deny", "approval_denied"),
        (never, {"approval_timeout_seconds": 0.01}, "deny", "runtime_error:approval_timeout"),
        (
            never,
            {"approval_timeout_seconds": 0.01, "approval_on_timeout": "allow"},
            "allow",
            "approval_timeout",
        ),
    ],
)
def test_a_session_settles_escalations(resolver, options, decision, reason):
    control = control_with({"input": ESCALATE, "output": DENY}, approval_resolver=resolver)
    session = HostSession(control, **options)
    verdict = session.input("x").verdict
    assert (verdict.decision, verdict.reason) == (decision, reason)
    assert session.output("x").verdict.reason == "no"


@pytest.mark.parametrize(
    ("outcome", "labels"),
    [(ApprovalOutcome.ALLOW, ["asked", "seen"]), (ApprovalOutcome.DENY, ["seen"])],
)
def test_a_session_carries_the_labels_of_what_went_ahead(outcome, labels):
    verdicts = {
        "input": transform("", "clean") | {"result_labels": ["seen"]},
        "pre_tool_call": ESCALATE | {"result_labels": ["asked"]},
    }
    control = control_with(verdicts, approval_resolver=lambda *_: outcome)
    session = HostSession(control.with_label_tracker(LabelTracker()))
    assert session.input("x").transformed_policy_target == "clean"
    session.pre_tool_call(tool_name="t", args={})
    assert session.output("x").policy_input["snapshot"]["ifc"] == {"source_labels": labels}


@pytest.mark.parametrize("point", ["output", "tool"])
def test_a_session_skips_no_point(point):
    control = AgentControl.from_native(manifest(without=["output"]), unbound_points="skip")
    verdict = HostSession(control).evaluate(point, output=1).verdict
    assert verdict.reason == "runtime_error:intervention_point_unknown"


def test_a_session_uses_the_enforcement_of_a_subclass():
    class Approving(AgentControl):
        async def enforce(self, *_):
            pass

    session = HostSession(Approving(control_with({"input": ESCALATE}).runtime_client))
    assert session.input("x").verdict.decision == "allow"


def test_an_overridden_enforce_has_all_of_the_manifests_timeout(monkeypatch):
    class Overriding(AgentControl):
        async def enforce(self, *args):
            await asyncio.sleep(0.05)
            await super().enforce(*args)

    monkeypatch.setattr(f"{HostSession.__module__}.DEFAULT_APPROVAL_TIMEOUT_SECONDS", 0.001)
    document = manifest({"input": ESCALATE}, approval={"timeout_seconds": 600})
    control = Overriding.from_native(document, approval_resolver=lambda *_: ApprovalOutcome.DENY)
    verdict = HostSession(control, approval_on_timeout="allow").input("x").verdict
    assert (verdict.decision, verdict.reason) == ("deny", "approval_denied")
