"""The C encoder against the plain one."""

import collections
import dataclasses
import datetime
import enum
import gc
import inspect
import json
import random
import sys
import tracemalloc

import pytest

from agent_control_specification import _json
from agent_control_specification._library import loader


class Word(enum.StrEnum):
    ONE = 'o"ne'


class Level(enum.IntEnum):
    HIGH = 3


class Loud(str):
    def __str__(self):
        return "other"


class Ratio(float):
    pass


class Hollow(dict):
    def items(self):
        return [("hidden", 1)]


@dataclasses.dataclass
class Box:
    content: object


Pair = collections.namedtuple("Pair", "left right")
PIECES = ["a", "sixteen letters.", "é", "日本", "😀", '"', "\\", "\n", "\0", "\x1f", "\x7f", "{}"]
SCALARS = [
    *(None, True, False, 0, -1, 10, 2**63 - 1, -(2**63), 2**63, -(10**30), 0.1, -0.0, 1e16, 5e-324),
    *(Word.ONE, Level.HIGH, Loud("loud"), Ratio(0.5), b"\xffa", datetime.date(2020, 1, 2)),
    *("\ud800", "\ud83d\ude00", {"é", "z", "\uffff", "😀"}),
]
REFUSED = [float("nan"), float("-inf"), 10**5000, object(), Hollow(), {(1, 2): 3}]


def text(seeded):
    return "".join(seeded.choices(PIECES, k=seeded.choice([0, 1, 5, 40, 700])))


def generate(seeded, depth):
    kind = seeded.randrange(8 if depth else 3)
    if kind == 0:
        return text(seeded)
    if kind < 3:
        return seeded.choice(REFUSED if seeded.random() < 0.02 else SCALARS)
    parts = [generate(seeded, depth - 1) for _ in range(seeded.choice([0, 1, 2, 2, 3, 9]))]
    if kind < 6:
        keys = [text(seeded) for _ in range(20)] + [1, 0.5, None, True, Word.ONE, "\udc00"]
        container = seeded.choice([dict, dict, dict, collections.OrderedDict, collections.UserDict])
        return container((seeded.choice(keys), part) for part in parts)
    return seeded.choice([list, list, tuple, collections.deque, Box, lambda p: Pair(p, 1)])(parts)


def outcome(encode, value):
    try:
        written = encode(value, _json.convert).decode()
    except Exception as error:
        return type(error), _json.explain(error)
    return json.loads(written, object_pairs_hook=tuple, parse_float=lambda text: (text,))


def test_the_c_is_in_use():
    assert inspect.isbuiltin(_json._encode)
    assert inspect.isbuiltin(loader.current().call)


def test_every_value_is_written_or_refused_as_the_plain_encoder_does():
    seeded = random.Random(1)
    for _ in range(4000):
        value = generate(seeded, 3)
        ours, plain = outcome(_json._encode, value), outcome(_json.encode_plainly, value)
        # The plain encoder finds a hollow dict last, so it can name another of two faults.
        assert repr(ours) == repr(plain) or (
            "keeps its content" in ours[1] and type(plain[0]) is type
        )


@pytest.mark.parametrize("depth", [47, 48, 49, 200, 100_000])
def test_deep_values(depth):
    value = "leaf"
    for level in range(depth):
        value = [value] if level % 2 else {"a": value}
    assert outcome(_json._encode, value) == outcome(_json.encode_plainly, value)


def test_a_value_that_contains_itself_is_refused():
    value = [Box(None)]
    value[0].content = {"again": value}
    assert outcome(_json._encode, value) == (ValueError, "it contains itself")


def test_a_converter_may_empty_what_is_being_written():
    value = {"rows": [[object(), "x" * 100], "y" * 100], "rest": "z" * 100}

    def converter(_):
        value["rows"].clear()
        value.clear()
        gc.collect()
        return "converted"

    written = json.loads(_json.encode(value, converter))
    assert written == {"rows": [["converted", "x" * 100]], "rest": "z" * 100}


def test_a_dict_that_grows_while_it_is_written_loses_no_member():
    value = {"gone": 0, "too": 0, "first": 0, "odd": object(), "last": 1}
    del value["gone"], value["too"]
    written = _json.encode(value, lambda _: value.setdefault("new", 2))
    assert json.loads(written) == {"first": 0, "odd": 2, "last": 1}


def test_nothing_is_kept():
    shared = ["text" * 1000, 0.5, 2**70, Box("\ud800")]
    values = [{"a": shared}, {1: shared}, [shared, object()], [shared, float("nan")]]

    def run(times):
        for _ in range(times):
            for value in values:
                outcome(_json._encode, value)
        gc.collect()
        return [sys.getrefcount(part) for part in [shared, *shared, *values, Box]]

    before = run(10)
    tracemalloc.start()
    try:
        assert run(500) == before
        assert tracemalloc.get_traced_memory()[0] < 10_000
    finally:
        tracemalloc.stop()


def test_both_ways_to_call_the_library_give_one_answer():
    library = loader.current()
    for operation in b"identity", b"evaluate", b"none":
        assert library.call(0, operation, b"[1]") == library._call_plainly(0, operation, b"[1]")
    with pytest.raises(TypeError):
        library.call(0, b"identity", "[1]")
