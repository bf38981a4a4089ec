"""What a verdict does at the gateway, as the official clients meet it."""

import contextlib
import json

import pytest
from clients import APIS, ERRORS, Chat, Messages
from listening import CHAT, decisions, listening
from scripted_model import ScriptedModel

import agent_control_specification as sdk

CARD = "4000000000000002"


@pytest.fixture
def model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def audit(tmp_path):
    return tmp_path / "audit.jsonl"


@pytest.fixture(params=["unstreamed", "whole", "incremental"])
def release(request):
    return request.param


@pytest.fixture(params=APIS)
def start(request, model, audit, release):
    flags = ["--upstream", model.url, "--audit-log", audit, "--session-store", "memory"]
    flags += ["--stream-release", release.replace("unstreamed", "whole")]
    with listening("gateway", CHAT, *flags) as gateway:

        def start(*replies, session="a", key="sk-PRIVATE"):
            model.replies += replies
            streams, headers = release != "unstreamed", {"Acs-Session": session}
            return request.param(gateway.url, streams, key, **headers)

        yield start
        for private in ["PRIVATE", CARD, "FORBIDDEN", "POISON"]:
            assert private not in gateway.log() + audit.read_text()


def test_text_is_redacted_or_blocked_both_ways(start, model):
    long = "Quite a few words come first. " * 6
    talk = start(f"{long}It is {CARD}.", long + "FORBIDDEN").say(f"Mine is {CARD}")
    assert talk.text == f"{long}It is [card]."
    assert talk.seen == (talk.text if talk.streams else "")
    assert "Mine is [card]" in json.dumps(model.requests)

    with pytest.raises(ERRORS, match=r"post_model_call.*forbidden"):
        talk.say("Go on")
    assert "FORB" not in talk.seen
    with pytest.raises(ERRORS, match="pre_model_call: forbidden") as raised:
        talk.say("FORBIDDEN")
    assert type(raised.value).__name__ == "BadRequestError"
    assert len(model.requests) == 2


def test_a_client_gets_only_the_permitted_calls(start):
    calls = [("pay", {"amount": amount}) for amount in [5000, "20", 0, 500, "5000", "many"]]
    talk = start(("Paying.", [*calls, ("unlisted", {})]), calls[:1]).say("Pay")
    assert (talk.calls, talk.end) == ([("pay", {"amount": 20}), ("pay", {"amount": 1})], False)
    assert talk.text.startswith("Paying.")
    assert talk.text.count("pre_tool_call: over_limit") == 2
    assert talk.text.count("was not made") == 5
    assert "nobody to ask" in talk.text

    talk.answer("paid")
    assert (talk.calls, talk.end) == ([], True)
    assert "over_limit" in talk.text


def test_a_result_is_judged_once_and_stays_redacted(start, model, audit):
    talk = start([("pay", {"amount": 2})], [("pay", {"amount": 3})], "Done", "Bye")
    talk.say("Pay").answer("pin 1234").answer("POISON").say("Thanks")
    sent = json.dumps(model.requests[-1])
    assert "[pin]" in sent
    assert "post_tool_call: poisoned" in sent
    assert not any(word in json.dumps(model.requests) for word in ["1234", "POISON"])
    lines = decisions(audit, "intervention_point", "call_id", "decision")
    assert [line[1:] for line in lines if line[0] == "post_tool_call"] == [
        ("call_1_0", "transform"),
        ("call_2_0", "deny"),
    ]


def test_a_session_belongs_to_its_caller(start, audit):
    send = [("send", {})]
    assert "tainted" in start([("fetch", {})], send).say("Read").answer("a page").text
    assert "tainted" in start(send).say("Send").text
    assert start(send, session="b").say("Send").calls == send
    assert start(send, key="sk-PRIVATE-2").say("Send").calls == send
    assert len(set(decisions(audit, "session", "caller"))) == 3


@pytest.mark.parametrize("api", APIS)
def test_text_leaves_before_the_stream_ends(api, model):
    model.replies, model.waits_before_end = ["Quite a few words come first. " * 6], True

    class Watched(api):
        def __setattr__(self, name, text):
            if name == "seen" and text:
                model.may_end.set()
            super().__setattr__(name, text)

    with listening("gateway", CHAT, "--upstream", model.url, "--stream-release=incremental") as g:
        assert len(Watched(g.url, streams=True).say("Hello").text) == 180


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_the_sdk_gives_the_same_verdicts(api, streams, model, tmp_path):
    def converse(talk):
        model.replies, model.requests = ["Hello", CARD, "FORBIDDEN"], []
        for text in ["Hello", CARD, "Go on", "FORBIDDEN"]:
            with contextlib.suppress(*ERRORS, sdk.AgentControlBlocked):
                talk.say(text)
        said = [request.get("messages") or request["input"] for request in model.requests]
        return [[message["content"] for message in messages] for messages in said]

    with listening("gateway", CHAT, "--upstream", model.url, "--audit-log", tmp_path / "a") as g:
        sent = converse(api(g.url, streams))
    control = sdk.AgentControl.from_path(CHAT / "manifest.yaml", audit_log=str(tmp_path / "b"))
    talk = api(model.url, streams)
    guard = sdk.guard_anthropic_client if api is Messages else sdk.guard_openai_client
    talk.client = guard(control, talk.client)
    assert converse(talk) == sent
    at_gateway, in_sdk = (decisions(tmp_path / log, "decision", "reason") for log in "ab")
    assert (len(at_gateway), at_gateway) == (7, in_sdk)


def test_a_token_count_is_judged(model):
    with listening("gateway", CHAT, "--upstream", model.url) as gateway:
        said = [{"role": "user", "content": "FORBIDDEN"}]
        with pytest.raises(ERRORS, match="forbidden"):
            Messages(gateway.url).client.messages.count_tokens(model="m", messages=said)
        with pytest.raises(ERRORS, match="forbidden"):
            Chat(gateway.url).client.responses.input_tokens.count(model="m", input=said)
    assert model.requests == []
