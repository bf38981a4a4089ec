"""Adapters on objects that only resemble a framework's, as programs for other ACS SDKs pass."""

import inspect
from types import SimpleNamespace

import pytest

from adapters.policy import SECRET, control_at
from agent_control_specification import (
    ModelInterventionPointMiddleware,
    guard_anthropic_client,
    guard_mcp_server,
    guard_mcp_tool,
    guard_run,
)
from support import blocked, control_with, transform


def mcp_server(control):
    return guard_mcp_server(control, SimpleNamespace(call_tool=lambda *args: repr(args)))


@pytest.mark.parametrize(
    ("id_key", "name_key", "arguments_key"),
    [
        ("id", "name", "arguments"),
        ("call_id", "tool", "args"),
        ("tool_call_id", "toolName", "input"),
    ],
)
async def test_an_mcp_request_keeps_its_id_and_context(id_key, name_key, arguments_key):
    control = control_at("pre_tool_call")
    request = {id_key: "c1", name_key: "post", arguments_key: {"text": SECRET}}
    received = await mcp_server(control).call_tool(request, "context")
    assert received == repr((request | {arguments_key: {"text": "[hidden]"}}, "context"))
    [shown] = control.snapshots("pre_tool_call")
    assert shown["tool_call"] == {"id": "c1", "name": "post", "args": {"text": SECRET}}


@pytest.mark.parametrize("twin", [{"tool": "other"}, {"args": {"text": "forbidden"}}])
async def test_an_mcp_request_with_two_meanings_is_refused(twin):
    with blocked("adapter_unsupported"):
        await mcp_server(control_at()).call_tool({"name": "post", "arguments": {}} | twin)


class Dumped:
    def __init__(self, text):
        self.text = text

    def model_dump(self):
        return {"text": self.text}


class Validated(Dumped):
    def __init__(self, text, /):
        self.text = text

    @classmethod
    def model_validate(cls, members):
        return cls(members["text"])


@pytest.mark.parametrize("kind", [Dumped, Validated])
async def test_a_transformed_response_keeps_its_class_if_it_fits(kind):
    client = SimpleNamespace(messages=SimpleNamespace(create=lambda **_: kind(SECRET)))
    answer = await guard_anthropic_client(control_at("post_model_call"), client).messages.create()
    assert (type(answer), answer.text) == (kind, "[hidden]")
    control = control_with({"post_model_call": transform("", {"other": 1})})
    assert await guard_anthropic_client(control, client).messages.create() == {"other": 1}


async def test_what_cannot_be_called_is_unsupported_and_a_type_error():
    with blocked("adapter_unsupported") as wrapping:
        guard_mcp_tool(control_at(), "post", 3)
    with blocked("adapter_unsupported") as calling:
        await guard_run(control_at(), 3)("hi")
    assert isinstance(wrapping.value, TypeError)
    assert isinstance(calling.value, TypeError)


@pytest.mark.parametrize(
    ("hook", "keyword"),
    [("pre_model_call", "model_request"), ("post_model_call", "model_response")],
)
def test_model_middleware_takes_the_snapshots_key_as_a_keyword(hook, keyword):
    signature = inspect.signature(getattr(ModelInterventionPointMiddleware, hook))
    assert signature.bind(None, **{keyword: 1}).arguments == signature.bind(None, 1).arguments
