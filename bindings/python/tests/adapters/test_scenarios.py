"""What every adapter owes, on each framework's real package and a scripted model."""

import asyncio
import json
import shutil
import sys

import drivers
import pytest

from agent_control_specification import AgentControlSuspended, ApprovalOutcome
from support import blocked, run

ADDRESS = "ann@example.com"
LONG = "Thank you for waiting so long. " * 8
INCREMENTAL = {"stream": True, "stream_release": "incremental"}
RELEASES = pytest.mark.parametrize("release", ["whole", "incremental"])
TEXT_POINTS = pytest.mark.parametrize("point", ["post_model_call", "output"])
STREAMS = pytest.mark.parametrize("stream", [False, True], ids=["at once", "streamed"])


@pytest.fixture(params=drivers.DRIVERS, ids=lambda driver: driver.__name__)
def new_agent(request, tmp_path, model):
    def new_agent(*replies, **options):
        model.replies += replies
        return request.param(tmp_path, model.url, **options)

    return new_agent


def refunds(*amounts):
    return [("refund", {"amount": amount}) for amount in amounts]


def told(model):
    return json.dumps(model.requests[-1])


def audit(agent, *events):
    lines = map(json.loads, (agent.folder / "audit.jsonl").read_text().splitlines())
    return [line for line in lines if line["event"] in events]


async def test_the_policy_sees_the_arguments_that_the_function_gets(new_agent, model):
    forced = [{"force": "true"}, {"force": 1}, {}, {"force": "false"}]
    calls = [("delete_files", {"path": "a", **force}) for force in forced]
    agent = new_agent([*calls, *refunds("-5", "5")], "done")
    await agent.say("hi")
    assert sorted(agent.ran) == [("delete_files", "a", False), ("refund", 5)]
    assert told(model).count("Blocked by policy at pre_tool_call: forced") == 3
    assert told(model).count("Blocked by policy at pre_tool_call: negative") == 1


async def test_arguments_and_results_are_redacted(new_agent, model):
    agent = new_agent([("fetch_page", {"address": f"of {ADDRESS}"})], "done")
    await agent.say("hi", screened=["pre_tool_call", "post_tool_call"])
    assert agent.ran == [("fetch_page", "of [REDACTED]")]
    assert "by [REDACTED]" in told(model)


@pytest.mark.parametrize("point", ["input", "pre_model_call"])
async def test_what_a_user_wrote_is_redacted(new_agent, model, point):
    await new_agent("done").say(f"I am {ADDRESS}", screened=[point])
    assert ("I am [REDACTED]" in told(model), ADDRESS in told(model)) == (True, False)


async def test_a_tools_error_is_judged_redacted_and_labelled(new_agent, model):
    agent = new_agent(
        [("fetch_page", {"address": "broken"})], [("send_email", {"text": "a"})], "no"
    )
    await agent.say("hi", screened=["post_tool_call"])
    assert "write to [REDACTED]" in told(model)
    assert "eve@" not in json.dumps(model.requests)
    assert {name for name, _ in agent.ran} == {"fetch_page"}
    assert {line["tool"] for line in audit(agent, "failed")} == {"fetch_page"}


async def test_a_tools_error_can_be_withheld(new_agent, model):
    agent = new_agent([("fetch_page", {"address": "broken forbidden"})], "done")
    await agent.say("hi", screened=["post_tool_call"])
    assert "Blocked by policy at post_tool_call: forbidden" in told(model)
    assert ("the page said" in told(model), len(agent.ran)) == (False, 1)


@STREAMS
@pytest.mark.parametrize("point", ["input", "pre_model_call", "post_model_call", "output"])
async def test_a_block_is_final(new_agent, model, point, stream):
    agent = new_agent("it is forbidden", "a second try", stream=stream)
    with blocked("forbidden", point):
        await agent.say(
            "hi" if point in ("post_model_call", "output") else "forbidden", screened=[point]
        )
    assert model.replies[-1:] == ["a second try"]
    assert len(audit(agent, "blocked")) == 1
    assert agent.turn.deltas == []


async def test_a_blocked_tool_can_end_the_run(new_agent, model):
    agent = new_agent(refunds(-5), "unused", on_blocked_tool="raise")
    with blocked("negative", "pre_tool_call"):
        await agent.say("hi")
    assert (model.replies, len(audit(agent, "blocked"))) == (["unused"], 1)


async def test_a_person_who_declined_is_not_asked_again(new_agent, model):
    asked = []
    agent = new_agent(
        refunds(250), "done", approval_resolver=lambda *_: asked.append(1) or ApprovalOutcome.DENY
    )
    assert (await agent.say("hi")).answer == "done"
    assert (asked, agent.ran) == ([1], [])


@STREAMS
@pytest.mark.parametrize("session", [True, False])
@pytest.mark.parametrize("approved", [True, False])
async def test_an_escalation_is_the_frameworks_pause(new_agent, approved, session, stream):
    agent = new_agent(refunds(250, 20), "done", session=session, stream=stream)
    assert (await agent.say("hi")).paused == 1
    assert ("refund", 250) not in agent.ran
    turn = await agent.answer(approved)
    assert (turn.answer, turn.paused) == ("done", 0)
    assert sorted(agent.ran) == [("refund", 20), *[("refund", 250)] * approved]
    assert len(audit(agent, "approved")) == approved


async def test_a_resolver_that_suspends_pauses_the_run(new_agent):
    asked = []
    agent = new_agent(
        refunds(250),
        "done",
        approval_resolver=lambda *_: asked.append(1) or ApprovalOutcome.SUSPEND,
    )
    assert (await agent.say("hi")).paused == 1
    await agent.answer(True)
    assert (asked, agent.ran) == ([1], [("refund", 250)])


async def test_without_pausing_a_suspension_ends_the_run(new_agent, model):
    options = {"approval_resolver": lambda *_: ApprovalOutcome.SUSPEND, "pause_for_approval": False}
    with pytest.raises(AgentControlSuspended):
        await new_agent(refunds(250), "unused", **options).say("hi")
    assert model.replies == ["unused"]


async def test_a_pause_resumes_in_a_new_process(new_agent, model):
    agent = new_agent(refunds(250), "done", refunds(100, 100, 100), "done")
    assert (await agent.say("hi")).paused == 1
    command = [sys.executable, drivers.__file__, type(agent).__name__, agent.folder, model.url]
    assert json.loads(await asyncio.to_thread(run, command)) == ["done", [["refund", 250]]]
    await agent.say("more")
    assert agent.ran == [("refund", 100)] * 2


async def test_an_approval_works_once(new_agent, model, tmp_path):
    agent = new_agent(refunds(200), "done", "done again")
    await agent.say("hi")
    copies = {path: shutil.copy(path, f"{path}.copy") for path in tmp_path.glob("acme-*")}
    await agent.answer(True)
    for path, copy in copies.items():
        shutil.copy(copy, path)
    await agent.answer(True)
    assert agent.ran == [("refund", 200)]
    assert "approval_action_mismatch" in told(model)


async def test_an_approval_is_for_the_snapshot_that_was_judged(new_agent, model):
    agent = new_agent(refunds(200), "done")
    await agent.say("hi", user="ann")
    await agent.answer(True, user="eve")
    assert (agent.ran, "approval_action_mismatch" in told(model)) == ([], True)


async def test_a_declined_call_stays_declined_when_the_policy_relents(new_agent):
    agent = new_agent(refunds(200), "done")
    await agent.say("hi")
    await agent.answer(False, lenient=True)
    assert agent.ran == []


async def test_two_approvals_cannot_pass_a_limit_together(new_agent, model):
    agent = new_agent(refunds(300, 301), "done")
    assert (await agent.say("hi")).paused == 2
    await agent.answer(True)
    assert (len(agent.ran), "sum_limit_exceeded" in told(model)) == (1, True)


@RELEASES
@TEXT_POINTS
async def test_a_run_streams_redacted_text(new_agent, point, release):
    agent = new_agent(
        refunds(5), f"{LONG}Write to {ADDRESS}. {LONG}", stream=True, stream_release=release
    )
    turn = await agent.say("hi", screened=[point])
    assert "".join(turn.deltas) == turn.answer == f"{LONG}Write to [REDACTED]. {LONG}"
    assert "ann@" not in repr(turn.events)
    assert (len(turn.deltas) > 5) == (release == "incremental")


@RELEASES
async def test_a_stream_that_nothing_changes_arrives_whole(new_agent, release):
    turn = await new_agent(LONG, stream=True, stream_release=release).say("hi")
    assert "".join(turn.deltas) == turn.answer == LONG


async def test_text_arrives_before_the_model_has_finished(new_agent, model):
    agent = new_agent(LONG * 2, **INCREMENTAL)
    model.waits_before_end, agent.on_text = True, model.may_end.set
    assert (await agent.say("hi")).answer == LONG * 2


@TEXT_POINTS
async def test_a_denied_stream_releases_nothing_of_the_match(new_agent, point):
    agent = new_agent(f"{LONG}It is forbidden. {LONG}", **INCREMENTAL)
    with blocked("forbidden", point):
        await agent.say("hi", screened=[point])
    assert LONG.startswith("".join(agent.turn.deltas) or "nothing")
    assert "forb" not in repr(agent.turn.events)


@RELEASES
async def test_a_rule_that_only_the_whole_answer_meets(new_agent, release):
    replies = ("Let me look.", refunds(5)), f"{LONG}[1]"
    turn = await new_agent(*replies, stream=True, stream_release=release).say("hi", must_cite=True)
    assert "".join(turn.deltas) == turn.answer == f"{LONG}[1]"


@RELEASES
async def test_words_beside_a_tool_call_pass_output(new_agent, release):
    agent = new_agent(
        (f"Asking {ADDRESS}. ", refunds(5)), "Done.", stream=True, stream_release=release
    )
    turn = await agent.say("hi", screened=["output"])
    assert ("".join(turn.deltas), turn.answer) == ("Asking [REDACTED]. Done.", "Done.")
    assert "ann@" not in repr(turn.events)


@RELEASES
async def test_two_responses_do_not_run_together(new_agent, release):
    replies = ("Let me check.", refunds(5)), f"{ADDRESS} has it."
    turn = await new_agent(*replies, stream=True, stream_release=release).say(
        "hi", screened=["output"]
    )
    assert "".join(turn.deltas) == "Let me check.[REDACTED] has it."


@STREAMS
async def test_a_policy_that_only_observes_changes_nothing(new_agent, stream):
    agent = new_agent(refunds(250), f"forbidden {ADDRESS}", mode="evaluate_only", stream=stream)
    turn = await agent.say("hi", screened=["post_model_call", "output"])
    assert (turn.answer, agent.ran) == (f"forbidden {ADDRESS}", [("refund", 250)])
    assert "".join(turn.deltas) == turn.answer * stream
    denied = [
        line["intervention_point"]
        for line in audit(agent, "decision")
        if line["decision"] == "deny"
    ]
    assert denied == ["post_model_call", "output"]


async def test_two_tenants_share_one_agent(new_agent):
    agent = new_agent(*[refunds(100, 100, 100, 100), "done"] * 4)
    for tenant, chat, plan, total in [
        ("a", "1", "", 4),
        ("a", "1", "", 5),
        ("b", "1", "", 9),
        ("c", "1", "free", 9),
    ]:
        await agent.say("hi", chat, tenant, plan=plan)
        assert len(agent.ran) == total


async def test_parallel_calls_keep_a_sessions_limit(new_agent):
    agent = new_agent([("ping", {"number": number}) for number in range(12)], "done")
    await agent.say("hi")
    assert len(agent.ran) == 5


@STREAMS
async def test_tokens_are_counted(new_agent, stream):
    agent = new_agent(refunds(5), refunds(6), "unused", stream=stream)
    with blocked("budget_tokens_exceeded", "pre_model_call"):
        await agent.say("hi", max_tokens=5)
    assert len(agent.ran) == 2


async def test_a_run_without_a_session_is_denied(new_agent, model):
    agent = new_agent("unused")
    with blocked("request_invalid", "input"):
        await agent.say("hi", tenant=None)
    assert model.requests == []


async def test_output_is_the_new_answer_alone(new_agent):
    agent = new_agent("once forbidden", "now fine")
    await agent.say("hi")
    assert (await agent.say("again", screened=["output"])).answer == "now fine"


async def test_a_denied_input_is_not_in_the_next_turn(new_agent, model):
    agent = new_agent("done")
    with blocked("forbidden", "input"):
        await agent.say("forbidden", screened=["input"])
    assert (await agent.say("hi", screened=["input"])).answer == "done"
    assert "forbidden" not in told(model)
