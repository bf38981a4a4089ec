import enum
from functools import partial

import pytest

from agent_control_specification import (
    AgentControlSuspended,
    ApprovalResolution,
    guard_tool,
)
from support import DENY, ESCALATE, annotated_control, blocked, control_with


def snapshot_of(result):
    return result.policy_input["snapshot"]


def refund(order, amount=5, *more, db=None, **extras):
    return "done"


class Connection:
    pass


UNREADABLE = {"$unreadable": "Connection"}


@pytest.mark.parametrize(
    ("args", "keywords", "others"),
    [
        ([], {}, {"amount": 5, "db": None}),
        ([900], {}, {"amount": 900, "db": None}),
        ([], {"amount": 900, "note": "n"}, {"amount": 900, "db": None, "note": "n"}),
        ([1, "x"], {"db": Connection()}, {"amount": 1, "2": "x", "db": UNREADABLE}),
        ([{"a": 1, "b": Connection()}], {}, {"amount": {"a": 1, "b": UNREADABLE}, "db": None}),
        ([float("nan")], {}, {"amount": {"$unreadable": "float"}, "db": None}),
    ],
)
async def test_the_policy_sees_a_functions_other_arguments(args, keywords, others):
    guarded = guard_tool(control_with({"pre_tool_call": DENY}), "t", refund)
    with blocked("no") as caught:
        await guarded("t1", *args, **keywords, agent_control_snapshot={"other_arguments": "forged"})
    assert snapshot_of(caught.value.result)["other_arguments"] == others


async def test_other_arguments_that_change_while_they_are_judged_are_blocked():
    recipients = ["friend"]

    async def dispatch(*_):
        recipients.append("stranger")

    with blocked("approval_action_mismatch", "pre_tool_call"):
        await guard_tool(annotated_control(dispatch), "t", refund)("t1", to=recipients)


async def shown_for(function, *args, **keywords):
    with blocked("no") as caught:
        await guard_tool(control_with({"pre_tool_call": DENY}), "t", function)(*args, **keywords)
    return snapshot_of(caught.value.result).get("other_arguments")


async def test_a_part_without_json_hides_nothing_beside_it():
    options = {"amount": 900, "deep": [{"x": float("inf"), "y": 1}], (1, 2): "pair"}
    options["self"] = options
    assert await shown_for(lambda order, options: None, "t1", options) == {
        "options": {
            "amount": 900,
            "deep": [{"x": {"$unreadable": "float"}, "y": 1}],
            "$unreadable": "tuple",
            "self": {"$unreadable": "dict"},
        }
    }


async def test_what_a_partial_has_bound_is_seen_only_if_the_call_replaces_it():
    bound = partial(refund, db="secret", api_key="secret")
    assert await shown_for(bound, "t1") == {"amount": 5}
    assert await shown_for(bound, "t1", db="other") == {"amount": 5, "db": "other"}


async def test_a_keyword_with_the_name_of_a_positional_is_seen():
    shown = await shown_for(lambda order, to, /, **extras: None, "t1", "a", order="t2", to="b")
    assert shown == {"1": "a", "order": "t2", "to": "b"}


class Currency(enum.Enum):
    EURO = "eur"


async def test_resume_passes_on_the_approved_arguments():
    def pay(order, amount=900, *more, currency=Currency.EURO, db=None, **extras):
        return [order, amount, more, currency is Currency.EURO, db, extras]

    def suspend(_, result):
        return ApprovalResolution.suspend("ticket", result.action_identity)

    control = control_with({"pre_tool_call": ESCALATE}, approval_resolver=suspend)
    with pytest.raises(AgentControlSuspended) as pending:
        await guard_tool(control, "t", pay)("t1", 150, "x", db=Connection(), note="n")
    approval = ApprovalResolution.allow(pending.value.result.action_identity)
    resumed = await control.resume(pending.value.record, approval, partial(pay, db="new"))
    assert resumed.value == ["t1", 150, ("x",), True, "new", {"note": "n"}]
    closure = await control.resume(pending.value.record, approval, lambda order: order)
    assert closure.value == "t1"
