import dataclasses
import datetime
import enum
import ipaddress
import uuid
from collections import OrderedDict, UserString, deque, namedtuple
from decimal import Decimal
from pathlib import PurePosixPath
from types import MappingProxyType, SimpleNamespace

import pydantic
import pytest

from agent_control_specification import AgentControl
from support import Action, blocked, control_with, explanation, manifest, rego_control, transform


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass(frozen=True, slots=True)
class Letter:
    body: str
    sent: object = None


class Note(pydantic.BaseModel):
    body: str


class LongNote(Note):
    hidden: str = pydantic.Field(exclude=True)


class Folder(pydantic.BaseModel, extra="allow"):
    note: Note


@dataclasses.dataclass
class Page:
    body: str

    def __post_init__(self):
        self.html = f"<p>{self.body}"


class Lazy(dict):
    def items(self):
        return [("body", "the secret")]


class Holder(dict):
    def __init__(self):
        self.body = "the secret"


class Dotted(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


Pair = namedtuple("Pair", "body other")
WHEN = datetime.datetime(2026, 1, 2, 3, 4, 5, tzinfo=datetime.UTC)


@pytest.mark.parametrize(
    ("value", "seen"),
    [
        (WHEN, "2026-01-02T03:04:05+00:00"),
        (WHEN.date(), "2026-01-02"),
        (datetime.timedelta(minutes=1), 60.0),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (Decimal("10.10"), "10.10"),
        (Colour.RED, "red"),
        (PurePosixPath("/a/b"), "/a/b"),
        (ipaddress.ip_network("192.0.2.0/24"), "192.0.2.0/24"),
        (pydantic.HttpUrl("https://example.com/a"), "https://example.com/a"),
        ("é".encode() + b"\xff", "é\\xff"),
        ({"b", "a", "c"}, ["a", "b", "c"]),
        (deque([(1, 2)]), [[1, 2]]),
        (MappingProxyType({1: None}), {"1": None}),
        (Letter("hi", Colour.RED), {"body": "hi", "sent": "red"}),
        (SimpleNamespace(a=1), {"a": 1}),
        (Page("hi"), {"body": "hi", "html": "<p>hi"}),
        ([UserString("a"), {1: 2}.values(), OrderedDict(), Dotted()], ["a", [2], {}, {}]),
        (pydantic.RootModel[list[int]]([1]), [1]),
        (
            Folder(note=LongNote(body="a", hidden="b"), more=1),
            {"note": {"body": "a", "hidden": "b"}, "more": 1},
        ),
        (2**70 + 1, 2**70 + 1),
    ],
)
async def test_what_the_policy_sees(value, seen):
    action = Action()
    result = await control_with().run(value, action)
    assert result.input_result.policy_input["snapshot"]["input"] == seen
    assert action.calls[0] is value


def cycle():
    items = []
    items.append(items)
    return items


class Hostile:
    def model_dump(self):
        raise ValueError("the secret")


@pytest.mark.parametrize(
    ("make", "mentions"),
    [
        (cycle, "contains itself"),
        (lambda: float("nan"), "NaN"),
        (lambda: Decimal("NaN"), "Decimal"),
        (object, "type object"),
        (lambda: iter([1]), "list_iterator"),
        (lambda: pydantic.SecretStr("the secret"), "SecretStr"),
        (lambda: "the secret \ud800", "surrogate"),
        (lambda: {("the secret",): 1}, "key"),
        (lambda: {1: "a", "1": "b"}, "key"),
        (Hostile, "ValueError"),
        (Lazy, "Lazy"),
        (lambda: [{"in": Letter("hi", Holder())}], "Holder"),
    ],
)
async def test_what_a_policy_could_not_see_is_refused(make, mentions):
    action = Action()
    with blocked("request_invalid") as caught:
        await control_with().run(make(), action)
    assert mentions in explanation(caught.value)
    assert "the secret" not in explanation(caught.value)
    assert action.calls == []


async def test_a_large_integer_is_exact_on_the_way_back():
    control = rego_control(
        'verdict := {"decision": "transform",'
        ' "transform": {"path": "$policy_target", "value": [input.policy_target.value]}}'
    )
    assert (await control.run(2**70 + 1, lambda value: value)).value == [[2**70 + 1]]


@pytest.mark.parametrize(
    ("make", "path"),
    [
        (lambda body: {"body": body, "sent": WHEN}, ".body"),
        (lambda body: {"body": body.encode()}, ".body"),
        (lambda body: OrderedDict({7: body, None: WHEN}), '["7"]'),
        (lambda body: Letter(body, WHEN), ".body"),
        (lambda body: SimpleNamespace(body=body), ".body"),
        (lambda body: Pair(body, WHEN), "[0]"),
        (lambda body: (WHEN, [body]), "[1][0]"),
        (lambda body: frozenset([body]), "[0]"),
        (lambda body: Folder(note=Note(body=body), more=WHEN), ".note.body"),
        (lambda body: Folder(note=Note(body="a"), more=body), ".more"),
        (lambda body: pydantic.RootModel[list[str]]([body]), "[0]"),
    ],
)
async def test_a_transform_keeps_the_values_own_types(make, path):
    action, original = Action(), make("dirty")
    await control_with({"input": transform(path, "clean")}).run(original, action)
    assert action.calls == [make("clean")]
    assert type(action.calls[0]) is type(original)
    assert original == make("dirty")


@pytest.mark.parametrize(
    ("target", "verdict"),
    [
        ("$.tool_call.args", transform(".body", "clean")),
        ("$.tool_call.args.body", transform("", "clean")),
        ("$.tool_call", transform(".args.body", "clean")),
        ("$", transform(".tool_call.args.body", "clean")),
    ],
)
async def test_a_transform_is_written_back_at_its_place(target, verdict):
    document = manifest({"pre_tool_call": verdict}, targets={"pre_tool_call": target})
    action = Action()
    await AgentControl.from_native(document).run_tool("t", {"body": "x", "sent": WHEN}, action)
    assert action.calls == [{"body": "clean", "sent": WHEN}]


async def test_a_transform_reaches_the_attributes_that_mirror_a_dicts_items():
    action, original = Action(), Dotted(body="dirty", pin=1)
    await control_with({"input": transform("", {"body": "clean"})}).run(original, action)
    assert action.calls[0] == vars(action.calls[0]) == {"body": "clean"}
    assert original.body == "dirty"


async def test_a_transform_can_remove_a_member():
    action = Action()
    await control_with({"input": transform("", {"a": 1})}).run({"a": 1, "b": 2}, action)
    assert action.calls == [{"a": 1}]


async def test_an_optional_field_that_a_transform_removes_is_emptied():
    action = Action()
    await control_with({"input": transform("", {"body": "x"})}).run(Letter("x", "today"), action)
    assert action.calls == [Letter("x", None)]


@pytest.mark.parametrize(
    ("verdict", "args"),
    [
        (transform(".name", "other"), {}),
        (transform(".args", {"sent": None}), Letter("x")),
        (transform(".args", {}), Note(body="x")),
    ],
)
async def test_a_transform_that_cannot_be_mapped_back_blocks(verdict, args):
    document = manifest({"pre_tool_call": verdict}, targets={"pre_tool_call": "$.tool_call"})
    action = Action()
    with blocked("transform_invalid", "pre_tool_call"):
        await AgentControl.from_native(document).run_tool("t", args, action)
    assert action.calls == []
