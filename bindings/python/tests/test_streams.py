import itertools
import json

import pydantic
import pytest

from agent_control_specification import (
    AdapterUnsupportedError,
    AgentControl,
    AgentControlSuspended,
    ApprovalResolution,
    run_model_stream,
)
from support import DENY, ESCALATE, Action, blocked, control_with, manifest, rego_control, transform

USAGE = {"id": "c", "choices": [], "usage": {"total_tokens": 3}}
REDACT = """
text := input.snapshot.model_response.choices[0].message.content
verdict := {"decision": "transform", "transform": {
    "path": "$policy_target.choices[0].message.content", "value": replace(text, "KEY-123", "***"),
}} if contains(text, "KEY-123") else := {"decision": "allow"}
"""


class Chunk(pydantic.BaseModel, extra="allow"):
    choices: list
    usage: dict | None = None


def events(*texts):
    deltas = [{"id": "c", "choices": [{"index": 0, "delta": {"content": t}}]} for t in texts]
    return [*deltas, USAGE]


def sse(*texts):
    lines = [json.dumps(event, ensure_ascii=False) for event in events(*texts)] + ["[DONE]"]
    return "".join(f"data: {line}\n\n" for line in lines).encode()


def text_of(chunks):
    return "".join(choice["delta"]["content"] for chunk in chunks for choice in chunk["choices"])


async def each(items):
    for item in items:
        yield item


def single_bytes(data):
    return (data[n : n + 1] for n in range(len(data)))


@pytest.mark.parametrize(
    "deliver", [bytes, bytes.decode, single_bytes, lambda data: each(single_bytes(data))]
)
async def test_an_allowed_stream_is_released_as_it_came(deliver):
    result = await run_model_stream(control_with(), {}, Action(deliver(sse("hé", "llo"))))
    assert result.stream == sse("hé", "llo")
    assert result.value["choices"][0]["message"]["content"] == "héllo"


async def test_a_secret_split_across_chunks_is_redacted():
    result = await run_model_stream(rego_control(REDACT), {}, Action(sse("a KEY", "-123 b")))
    *lines, done = (line.removeprefix(b"data: ") for line in result.stream.strip().split(b"\n\n"))
    released = list(map(json.loads, lines))
    assert (text_of(released), done) == ("a *** b", b"[DONE]")
    assert released[-1]["usage"] == USAGE["usage"]


async def test_the_caller_gets_its_own_chunk_type():
    async def guard(*texts):
        chunks = [Chunk(**event) for event in events(*texts)]
        control, make = rego_control(REDACT), Chunk.model_validate
        result = await run_model_stream(control, {}, Action(each(chunks)), make_chunk=make)
        return chunks, result.stream

    sent, released = await guard("a", "b")
    assert list(map(id, released)) == list(map(id, sent))
    _, released = await guard("KEY-", "123")
    assert text_of(chunk.model_dump() for chunk in released) == "***"


async def test_anthropic_events():
    message = {"id": "m", "type": "message", "role": "assistant", "content": []}
    source = [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "KEY"}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]
    control = control_with({"post_model_call": transform(".content[0].text", "***")})
    result = await run_model_stream(control, {}, Action(source), format="anthropic_messages")
    assert "KEY" not in json.dumps(result.stream)
    assert {"type": "text_delta", "text": "***"} in [event.get("delta") for event in result.stream]


async def test_a_long_stream_passes():
    result = await run_model_stream(control_with(), {}, Action(events(*"x" * 100_000)))
    assert len(result.value["choices"][0]["message"]["content"]) == 100_000


async def test_a_deny_releases_nothing():
    with blocked("no", "post_model_call"):
        await run_model_stream(control_with({"post_model_call": DENY}), {}, Action(sse("a")))


@pytest.mark.parametrize("source", [sse("a")[:-8], b"\xff", [object()], [b"a", {}], None])
async def test_what_cannot_be_assembled_blocks_only_when_enforcing(source):
    with blocked("streaming_unsupported", "post_model_call") as caught:
        await run_model_stream(control_with(), {}, Action(source))
    assert isinstance(caught.value, AdapterUnsupportedError)
    result = await run_model_stream(control_with(), {}, Action(source), mode="evaluate_only")
    assert result.post_model_call_result.verdict.reason == "runtime_error:streaming_unsupported"
    assert result.stream == (source or [None])


@pytest.mark.parametrize(
    ("piece", "limit"), [(b"data: ", "max_stream_bytes"), (USAGE, "max_stream_events")]
)
async def test_an_endless_stream_is_refused_and_closed(piece, limit):
    source = each(itertools.repeat(piece))
    with blocked("resource_limit_exceeded"):
        await run_model_stream(control_with(**{limit: 100}), {}, Action(source))
    assert source.ag_frame is None


async def test_the_providers_error_stays_its_own():
    class RateLimitError(Exception):
        pass

    def source():
        yield USAGE
        raise RateLimitError

    with pytest.raises(RateLimitError):
        await run_model_stream(control_with(), {}, Action(source()))


async def test_an_unreadable_stream_passes_a_skipped_point_whole():
    control = AgentControl.from_native(manifest(without=["post_model_call"]), unbound_points="skip")
    chunks = [object(), object()]
    assert (await run_model_stream(control, {}, lambda _: iter(chunks))).stream == chunks


async def test_a_suspended_stream_goes_on_by_calling_again_with_its_approval():
    control = control_with({"pre_model_call": ESCALATE})

    def call(request, resolver):
        return run_model_stream(control, request, lambda _: sse("hi"), approval_resolver=resolver)

    with pytest.raises(AgentControlSuspended) as pending:
        await call({"stream": True}, lambda _, r: ApprovalResolution.suspend(1, r.action_identity))
    approval = ApprovalResolution.allow(pending.value.result.action_identity)
    assert (await call({"stream": True}, lambda *_: approval)).stream == sse("hi")
    with blocked("approval_action_mismatch"):
        await call({"stream": True, "model": "other"}, lambda *_: approval)
