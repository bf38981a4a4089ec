import asyncio
import copy
import gzip
import json
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

import anthropic
import openai
import pydantic
import pytest
from calling import done, entered, items
from policy import MODEL_POINTS, SECRET, control_at

from agent_control_specification import (
    AdapterUnsupportedError,
    ApprovalOutcome,
    guard_anthropic_client,
    guard_openai_client,
)
from support import blocked, loopback_server


@dataclass
class Api:
    library: object
    resource: Callable
    request: Callable
    text: Callable
    delta: Callable
    final: str

    def connect(self, control, url, *, sync, **options):
        name = "OpenAI" if self.library is openai else "Anthropic"
        guard = guard_openai_client if self.library is openai else guard_anthropic_client
        kind = getattr(self.library, name if sync else f"Async{name}")
        return guard(control, kind(base_url=url, api_key="key", max_retries=0), **options)


def chat_request(text):
    return {"model": "m", "messages": [{"role": "user", "content": text}]}


def messages_api(resource):
    return Api(
        anthropic,
        resource,
        lambda text: chat_request(text) | {"max_tokens": 9},
        lambda message: message.content[0].text,
        lambda event: event.delta.text if event.type == "content_block_delta" else "",
        "get_final_message",
    )


APIS = {
    "chat": Api(
        openai,
        lambda client: client.chat.completions,
        chat_request,
        lambda completion: completion.choices[0].message.content,
        lambda chunk: "".join(choice.delta.content or "" for choice in chunk.choices),
        "get_final_completion",
    ),
    "responses": Api(
        openai,
        lambda client: client.responses,
        lambda text: {"model": "m", "input": text},
        lambda response: response.output_text,
        lambda event: event.delta if event.type == "response.output_text.delta" else "",
        "get_final_response",
    ),
    "messages": messages_api(lambda client: client.messages),
    "beta.messages": messages_api(lambda client: client.beta.messages),
}
CHAT = APIS["chat"]


@pytest.fixture(params=APIS)
def api(request):
    return APIS[request.param]


@pytest.fixture(params=[True, False], ids=["sync", "async"])
def sync(request):
    return request.param


async def test_both_directions_are_redacted(api, sync, model):
    model.replies += [f"it is {SECRET}", "plain"]
    control = control_at(*MODEL_POINTS)
    async with entered(api.connect(control, model.url, sync=sync)) as client:
        create = api.resource(client).create
        redacted = await done(create(**api.request(f"use {SECRET}")))
        untouched = await done(create(**api.request("hello")))
    assert (api.text(redacted), api.text(untouched)) == ("it is [hidden]", "plain")
    assert type(redacted) is type(untouched)
    assert model.requests == [api.request("use [hidden]"), api.request("hello")]
    assert control.snapshots("pre_model_call")[1] == {"model_request": api.request("hello")}


@pytest.mark.parametrize("stream", [False, True])
async def test_a_deny_stops_the_request_or_withholds_the_answer(api, sync, stream, model):
    model.replies += ["forbidden"]
    async with entered(api.connect(control_at(*MODEL_POINTS), model.url, sync=sync)) as client:
        with blocked("forbidden", "pre_model_call"):
            await done(api.resource(client).create(**api.request("forbidden"), stream=stream))
        assert model.requests == []
        with blocked("forbidden", "post_model_call"):
            await done(api.resource(client).create(**api.request("hello"), stream=stream))


async def test_a_secret_split_across_chunks_is_redacted_in_the_clients_types(api, sync, model):
    model.replies += [f"it is {SECRET}.", "as it was sent"]
    async with entered(api.connect(control_at(*MODEL_POINTS), model.url, sync=sync)) as client:
        streams = [
            await done(api.resource(client).create(**api.request("hi"), stream=True))
            for _ in range(2)
        ]
        redacted, untouched = [await items(stream) for stream in streams]
    assert isinstance(streams[0], api.library.Stream if sync else api.library.AsyncStream)
    assert "".join(map(api.delta, redacted)) == "it is [hidden]."
    assert list(filter(None, map(api.delta, untouched))) == ["as ", "it ", "was", " se", "nt"]
    for chunk in redacted:
        assert type(chunk).__module__.startswith(f"{api.library.__name__}.types.")
        assert "12345678" not in chunk.model_dump_json()
    if api is CHAT:
        assert redacted[-1].usage.total_tokens == 3


async def test_the_clients_helpers_are_guarded_too(api, sync, model):
    model.replies += [SECRET] * 5
    request, control = api.request("hi"), control_at(*MODEL_POINTS)
    async with entered(api.connect(control, model.url, sync=sync)) as client:
        resource = api.resource(client)
        answers = [await done(resource.parse(**request))]
        async with entered(resource.stream(**request, agent_control_snapshot={"a": 1})) as stream:
            answers.append(await done(getattr(stream, api.final)()))
        raw = await done(api.resource(client.with_raw_response).create(**request))
        answers.append(await done(raw.parse()))
        async with entered(resource.with_streaming_response.create(**request)) as streaming:
            answers.append(await done(streaming.parse()))
        again = client.with_options(timeout=60).copy()
        answers.append(await done(api.resource(again).create(**request)))
    assert list(map(api.text, answers)) == ["[hidden]"] * 5
    assert control.points == list(MODEL_POINTS) * 5
    assert control.snapshots("post_model_call")[1]["a"] == 1


@pytest.mark.parametrize("stream", [False, True])
async def test_a_429_stays_the_providers_error(api, sync, stream, model):
    model.replies += [429]
    control = control_at()
    async with entered(api.connect(control, model.url, sync=sync)) as client:
        with pytest.raises(api.library.RateLimitError):
            await done(api.resource(client).create(**api.request("hi"), stream=stream))
    assert control.points == ["pre_model_call"]


async def test_a_stream_that_breaks_off_is_the_providers_connection_error(api, sync):
    with loopback_server(lambda _: (200, b"5\r\ndata:", ("Transfer-Encoding", "chunked"))) as url:
        async with entered(api.connect(control_at(), url, sync=sync)) as client:
            with pytest.raises(api.library.APIConnectionError):
                await done(api.resource(client).create(**api.request("hi"), stream=True))


def test_a_retry_asks_the_approver_once(api, model):
    model.replies += [429, "done"]
    asked = []
    resolver = lambda point, _: asked.append(point) or ApprovalOutcome.ALLOW  # noqa: E731
    control = control_at(*MODEL_POINTS)
    with api.connect(control, model.url, sync=True, approval_resolver=resolver) as client:
        retrying = client.with_options(max_retries=1)
        retrying._sleep_for_retry = lambda **_: None
        assert api.text(api.resource(retrying).create(**api.request("risky"))) == "done"
    assert asked == ["pre_model_call"]


def test_the_policy_sees_extra_body_and_snapshots_but_no_headers(api, model):
    model.replies += ["done"]
    control = control_at(*MODEL_POINTS)
    with api.connect(control, model.url, sync=True, snapshot={"a": 1, "b": 1}) as client:
        api.resource(client).create(
            **api.request("hi"),
            extra_body={"note": SECRET},
            extra_headers={"x-token": "forbidden"},
            agent_control_snapshot={"b": 2},
        )
    assert model.requests == [api.request("hi") | {"note": "[hidden]"}]
    shown = api.request("hi") | {"note": SECRET}
    assert control.snapshots("pre_model_call") == [{"a": 1, "b": 2, "model_request": shown}]


def test_messages_from_a_generator_are_judged_and_still_sent(model):
    model.replies += ["one", "two"]
    for api in (CHAT, APIS["messages"]):
        with api.connect(control_at(*MODEL_POINTS), model.url, sync=True) as client:
            request = api.request(SECRET)
            api.resource(client).create(**request | {"messages": iter(request["messages"])})
        assert model.requests[-1] == api.request("[hidden]")


def test_evaluate_only_changes_and_blocks_nothing(api, model):
    model.replies += [SECRET]
    control = control_at(*MODEL_POINTS)
    with api.connect(control, model.url, sync=True, mode="evaluate_only") as client:
        stream = api.resource(client).create(**api.request("forbidden"), stream=True)
        assert "".join(map(api.delta, stream)) == SECRET
    assert control.points == list(MODEL_POINTS)


def test_structured_output_is_parsed_from_the_redacted_text(model):
    class Login(pydantic.BaseModel):
        key: str

    model.replies += [json.dumps({"key": SECRET})]
    with CHAT.connect(control_at(*MODEL_POINTS), model.url, sync=True) as client:
        completion = client.chat.completions.parse(**chat_request("hi"), response_format=Login)
    assert completion.choices[0].message.parsed == Login(key="[hidden]")


def test_a_compressed_answer_keeps_its_request_id():
    body = gzip.compress(json.dumps({"choices": [{"message": {"content": SECRET}}]}).encode())
    headers = ("Content-Encoding", "gzip"), ("Content-Type", "application/json")
    with (
        loopback_server(lambda _: (200, body, *headers, ("x-request-id", "r1"))) as url,
        CHAT.connect(control_at(*MODEL_POINTS), url, sync=True) as client,
    ):
        completion = client.chat.completions.create(**chat_request("hi"))
    assert (CHAT.text(completion), completion._request_id) == ("[hidden]", "r1")


@pytest.mark.parametrize(
    ("stream", "reason"), [(False, "adapter_unsupported"), (True, "streaming_unsupported")]
)
def test_an_answer_that_cannot_be_read_is_blocked(stream, reason):
    with (
        loopback_server(lambda _: (200, b"<html>")) as url,
        CHAT.connect(control_at(), url, sync=True) as client,
        blocked(reason, "post_model_call"),
    ):
        client.chat.completions.create(**chat_request("hi"), stream=stream)


def test_a_stream_of_100_000_chunks_passes(model):
    model.replies += ["abc" * 100_000]
    with CHAT.connect(control_at(*MODEL_POINTS), model.url, sync=True) as client:
        stream = client.chat.completions.create(**chat_request("hi"), stream=True)
        # Building that many chunk objects would take the client most of a minute.
        assert stream.response.read().count(b'"abc"') == 100_000


def test_azure_is_guarded(model):
    model.replies += [SECRET]
    azure = openai.AzureOpenAI(azure_endpoint=model.url, api_key="key", api_version="1")
    with guard_openai_client(azure, control=control_at(*MODEL_POINTS)) as client:
        assert isinstance(client, openai.AzureOpenAI)
        assert CHAT.text(client.chat.completions.create(**chat_request("hi"))) == "[hidden]"


def test_anthropics_middleware_gets_the_judged_answer_and_cannot_supply_its_own(model):
    model.replies += [SECRET]
    api, answers = APIS["messages"], []

    def cache(request, call_next):
        answers.append(answers[0] if answers else call_next(request))
        return answers[0]

    with api.connect(control_at(*MODEL_POINTS), model.url, sync=True) as client:
        create = client.with_middleware(cache).messages.create
        assert api.text(create(**api.request("hi"))) == "[hidden]"
        with pytest.raises(AdapterUnsupportedError):
            create(**api.request("hi"))


def test_the_wrapped_client_stays_as_it_was_and_two_guards_both_apply(model):
    model.replies += [SECRET, SECRET]
    inner, outer = control_at("post_model_call"), control_at("pre_model_call")
    with openai.OpenAI(base_url=model.url, api_key="key") as plain:
        twice = guard_openai_client(outer, guard_openai_client(inner, plain))
        assert CHAT.text(twice.chat.completions.create(**chat_request(SECRET))) == "[hidden]"
        assert CHAT.text(plain.chat.completions.create(**chat_request(SECRET))) == SECRET
    assert model.requests == [chat_request("[hidden]"), chat_request(SECRET)]


async def test_parallel_calls_are_each_judged_with_their_own_request(model):
    model.replies += ["done"] * 8
    control = control_at()
    async with CHAT.connect(control, model.url, sync=False) as client:
        create = client.chat.completions.create
        calls = [create(**chat_request(n), agent_control_snapshot={"n": n}) for n in "abcdefgh"]
        await asyncio.gather(*calls)
    shown = control.snapshots("post_model_call")
    assert sorted(snapshot["n"] for snapshot in shown) == list("abcdefgh")
    assert all(snapshot["model_request"] == chat_request(snapshot["n"]) for snapshot in shown)


async def test_a_sync_clients_answer_may_be_awaited_or_not(model):
    model.replies += ["one", "two", "three"]
    with CHAT.connect(control_at(), model.url, sync=True) as client:
        awaited = await client.chat.completions.create(**chat_request("hi"))
        direct = client.chat.completions.create(**chat_request("hi"))
        stream = await client.chat.completions.create(**chat_request("hi"), stream=True)
        assert "".join(map(CHAT.delta, stream)) == "three"
    assert type(awaited) is openai.types.chat.ChatCompletion
    assert (
        CHAT.text(pickle.loads(pickle.dumps(direct))) == CHAT.text(copy.deepcopy(direct)) == "two"
    )


async def test_a_stand_in_client_is_guarded_and_its_other_methods_refused():
    completions = SimpleNamespace(create=lambda **request: {"echo": request}, parse=print)
    stand_in = SimpleNamespace(chat=SimpleNamespace(completions=completions), name="fake")
    client = guard_openai_client(control_at(*MODEL_POINTS), stand_in)
    assert await client.chat.completions.create(text=SECRET) == {"echo": {"text": "[hidden]"}}
    assert client.name == "fake"
    with pytest.raises(AdapterUnsupportedError):
        client.chat.completions.parse()


async def test_a_mock_can_stand_in_for_a_client():
    client = mock.MagicMock()
    client.messages.create = mock.AsyncMock(return_value=SECRET)
    guarded = guard_anthropic_client(control_at(*MODEL_POINTS), client)
    assert await guarded.messages.create(model="m") == "[hidden]"


def test_mistakes_in_wrapping_are_named():
    with pytest.raises(TypeError, match="control=control"):
        guard_openai_client(control_at())
    with pytest.raises(AdapterUnsupportedError):
        guard_anthropic_client(control_at(), object())
    with pytest.raises(ValueError, match="enforcee"):
        guard_openai_client(control_at(), object(), mode="enforcee")


def test_a_redacted_answer_loses_its_logprobs():
    tokens = [{"token": "sk-", "bytes": list(b"sk-"), "logprob": 0, "top_logprobs": []}]
    choice = {"message": {"content": SECRET}, "logprobs": {"content": tokens}}
    answer = 200, json.dumps({"choices": [choice]}).encode(), ("Content-Type", "application/json")
    with (
        loopback_server(lambda _: answer) as url,
        CHAT.connect(control_at(*MODEL_POINTS), url, sync=True) as client,
    ):
        completion = client.chat.completions.create(**chat_request("hi"))
    assert (CHAT.text(completion), completion.choices[0].logprobs) == ("[hidden]", None)


async def test_a_stream_that_nobody_judges_is_not_held(api, sync, model):
    model.replies += [SECRET]
    # A stream that was held would be over this limit.
    options = {"unbound_points": "skip", "max_stream_bytes": 1}
    control = control_at("pre_model_call", without=["post_model_call"], **options)
    async with entered(api.connect(control, model.url, sync=sync)) as client:
        stream = await done(api.resource(client).create(**api.request(SECRET), stream=True))
        assert "".join(map(api.delta, await items(stream))) == SECRET
    assert model.requests == [api.request("[hidden]") | {"stream": True}]
