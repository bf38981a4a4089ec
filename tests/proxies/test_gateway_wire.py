"""The gateway's routes and headers, and a provider that fails."""

import concurrent.futures
import gzip
import http.client
import http.server
import json
import shutil
import signal
import threading

import pytest
from clients import APIS, ERRORS, Chat, Messages
from listening import CHAT, decisions, listening
from scripted_model import ScriptedModel

PATH, HELLO = "/v1/chat/completions", '{"messages":[{"role":"user","content":"Hello"}]}'
ASKED, STREAMED = HELLO.replace("Hello", "FORBIDDEN"), HELLO[:-1] + ',"stream":true}'


class Provider(http.server.BaseHTTPRequestHandler):
    """Notes each request, and writes the server's `answer` as it is."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.server.requests.append((self.path, self.headers, body))
        self.wfile.write(self.server.answer.encode())
        self.server.may_close.wait()

    do_GET = do_POST


def reply(body, status="200 OK", headers="Content-Type: application/json"):
    return f"HTTP/1.0 {status}\r\n{headers}\r\n\r\n{body}"


@pytest.fixture
def provider():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Provider) as server:
        server.requests, server.answer = [], reply('{"choices":[]}')
        server.url, server.may_close = f"http://127.0.0.1:{server.server_port}", threading.Event()
        server.may_close.set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.may_close.set()
        server.shutdown()


def before(provider, *flags, **variables):
    return listening("gateway", CHAT, "--upstream", provider.url, *flags, **variables)


def send(gateway, body=ASKED, path=PATH, method="POST", **headers):
    connection = http.client.HTTPConnection(gateway.url.removeprefix("http://"), timeout=60)
    connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def test_no_spelling_gets_a_request_through_unjudged(provider):
    flags = ["--allow-route", "POST /v1/files/*", "--allow-route", "POST /v1/embeddings"]
    with before(provider, *flags) as gateway:
        for path in [PATH, "/chat/completions", PATH + "?a=b", "/v1/chat/%63ompletions"]:
            assert send(gateway, path=path).text.count("pre_model_call: forbidden"), path
        for path in [
            *(PATH + end for end in ["/", ";a", "%20", ".", "%00"]),
            *("/v1/completions", "/v1//chat/completions", "/V1/chat/completions", "/v1" + PATH),
            *("/v1/files/../chat/completions", "/v1/files/%2e%2e/responses", "/v1/models"),
            "/v1/files/x/chat/completions",
        ]:
            assert send(gateway, path=path).status == 404, path
        for method in ["GET", "PUT", "post"]:
            assert send(gateway, method=method).status == 404, method
        assert send(gateway, gzip.compress(ASKED.encode()), Content_Encoding="gzip").status == 415
        assert send(gateway, None, "/v1/responses", "GET", Upgrade="websocket").status == 426
        for body in [
            *(ASKED.replace("messages", "Messages"), ASKED[:-1] + ',"messages":[]}', "[]", ""),
            *(ASKED.encode("utf-16"), '{"messages":[],"stream":"yes"}', '{"messages":[]}' + ASKED),
            HELLO.replace('"Hello"', '"Hello","Content":"FORBIDDEN"'),
            HELLO.replace('"Hello"', '[{"type":"text","Text":"FORBIDDEN"}]'),
        ]:
            assert "refused_by_gateway" in send(gateway, body).text, body
        assert provider.requests == []

        assert send(gateway, path="/v1/embeddings").status == 200
        assert send(gateway, ASKED, "/v1/models/m", "GET", X_HTTP_Method_Override="POST").status
        [embedding, (path, headers, body)] = provider.requests
        assert embedding[::2] == ("/v1/embeddings", ASKED)
        assert (path, headers["X-HTTP-Method-Override"], body) == ("/v1/models/m", None, "")


@pytest.mark.parametrize("text", ["plain", "4000000000000002"])
def test_what_no_transform_touched_keeps_its_order_and_digits(provider, text):
    message = f'{{"role":"user","content":"{text}"}}'
    asked = f'{{"z":0.10000000000000000000010,"messages":[{message}],"a":{{"y":1e2,"b":1.0}}}}'
    answer = f'{{"z":1.50,"choices":[{{"message":{message},"index":0}}],"a":-0.0}}'
    provider.answer = reply(answer)
    with before(provider) as gateway:
        assert send(gateway, asked).text == answer.replace("4000000000000002", "[card]")
    assert provider.requests[0][2] == asked.replace("4000000000000002", "[card]")


def test_a_providers_errors_pass_and_its_redirects_do_not(provider):
    with before(provider) as gateway:
        provider.answer = reply('{"error":{}}', "429 Slow", "X-Ratelimit-Remaining-Requests: 0")
        response = send(gateway, HELLO)
        assert (response.status, response.text) == (429, '{"error":{}}')
        assert response.headers["X-Ratelimit-Remaining-Requests"] == "0"

        provider.answer = reply("", "307 Moved", f"Location: {provider.url}/elsewhere")
        response = send(gateway, HELLO)
        assert (response.status, response.headers["Location"]) == (502, None)
        assert len(provider.requests) == 2

        for unjudgeable in ["FORBIDDEN", '["FORBIDDEN"]', '{"choices":[],"choices":"FORBIDDEN"}']:
            for body in [HELLO, STREAMED]:
                provider.answer = reply(unjudgeable)
                response = send(gateway, body)
                assert response.status in {400, 502}
                assert "FORBIDDEN" not in response.text


def test_keys_and_tokens(provider, tmp_path):
    tokens, audit, token = tmp_path / "tokens", tmp_path / "audit", "kit-" + "t" * 32
    tokens.write_bytes(f"\ufeffkit: {token}\r\n\r\n".encode())
    flags = ["--token-file", tokens, "--audit-log", audit]
    with before(provider, *flags) as gateway:
        assert send(gateway, HELLO, Authorization="Bearer sk-own").status == 401
        send(gateway, HELLO, Authorization="Bearer sk-own", Acs_Token=token)
        send(gateway, HELLO, Authorization="Bearer " + token)
    with before(provider, *flags, ACS_UPSTREAM_KEY="sk-held") as gateway:
        send(gateway, HELLO, Authorization="Bearer " + token)
        send(gateway, HELLO, "/v1/messages", X_Api_Key=token)
    sent = [headers for _, headers, _ in provider.requests]
    assert [(headers["Authorization"], headers["X-Api-Key"]) for headers in sent] == [
        *(("Bearer sk-own", None), (None, None), ("Bearer sk-held", None), (None, "sk-held"))
    ]
    assert token not in "".join(map(str, sent))
    assert set(decisions(audit, "caller")) == {("kit",)}


def test_a_second_key_names_no_new_caller(provider, tmp_path):
    with before(provider) as gateway:
        assert send(gateway, HELLO, Authorization="Bearer junk", X_Api_Key="real").status == 400
        assert send(gateway, HELLO, Authorization="Bearer real", X_Api_Key="real").status == 200
    with before(provider, "--audit-log", tmp_path / "audit", ACS_UPSTREAM_KEY="held") as gateway:
        send(gateway, HELLO, Authorization="Bearer junk")
    assert set(decisions(tmp_path / "audit", "caller")) == {(None,)}


def test_litellm_is_told_to_block_what_cannot_be_read(provider):
    with before(provider) as gateway:
        for body in ["{", "{}", '{"input_type":"request","texts":["FORBIDDEN \\ud83d"]}']:
            response = send(gateway, body, "/beta/litellm_basic_guardrail_api")
            assert (response.status, json.loads(response.text)["action"]) == (200, "BLOCKED")


def test_sessions_need_their_header(provider):
    with before(provider, "--session-store", "memory") as gateway:
        with pytest.raises(ERRORS, match="needs one Acs-Session header") as raised:
            Messages(gateway.url).say("Hello")
        assert raised.value.body["error"]["type"] == "invalid_request_error"


def test_a_refused_call_is_answered_for_a_provider_that_keeps_it():
    with ScriptedModel([("pay", {"amount": 5000})], "Sorry") as model, before(model) as gateway:
        responses = Chat(gateway.url).client.responses
        first = responses.create(model="m", input="Pay")
        responses.create(model="m", input="Why?", previous_response_id=first.id)
    refusal, question = model.requests[1]["input"]
    assert (refusal["call_id"], question["content"]) == ("call_1_0", "Why?")
    assert "over_limit" in refusal["output"]


@pytest.mark.parametrize("release", ["whole", "incremental"])
@pytest.mark.parametrize("stalls", [False, True])
def test_a_stream_that_is_killed_or_stalls_ends_in_an_error(provider, release, stalls):
    text = "Quite a few words come first. " * 6 + "It is 4000000000"
    with before(provider, "--stream-release", release, "--upstream-timeout=500ms") as gateway:
        for api, path in zip(APIS, [PATH, "/v1/responses", "/v1/messages"], strict=True):
            with ScriptedModel((text, [("pay", {"amount": 2})])) as model:
                events = send(model, STREAMED, path).text.split("\n\n")
            provider.answer = reply(
                "\n\n".join(events[:-4]), headers="Content-Type: text/event-stream"
            )
            provider.may_close.clear() if stalls else None
            talk = api(gateway.url, streams=True)
            talk.client.max_retries = 0
            with pytest.raises(ERRORS, match="silent" if stalls else None) as raised:
                talk.say("Hello")
            assert text.startswith(talk.seen)
            assert not stalls or "api_error" in str(raised.value.body)
            assert talk.seen or raised.value.status_code == (504 if stalls else 502)
            assert "4000" not in talk.seen
            assert bool(talk.seen) == (release == "incremental")
            assert '"pay"' not in send(gateway, STREAMED, path).text


def test_a_provider_that_is_silent_or_gone(provider):
    provider.answer = ""
    with before(provider, "--upstream-timeout=200ms") as gateway:
        assert send(gateway, HELLO).status == 502
        provider.may_close.clear()
        assert send(gateway, HELLO).status == 504


def test_every_call_is_judged_and_answered_through_reloads(tmp_path):
    shutil.copytree(CHAT, tmp_path / "chat")
    rules, digests = tmp_path / "chat/policy/chat.rego", set()
    original = rules.read_text()
    with (
        ScriptedModel() as model,
        listening("gateway", tmp_path / "chat", "--upstream", model.url) as gateway,
        concurrent.futures.ThreadPoolExecutor(4) as pool,
    ):
        while len(digests) < 4:
            model.replies += ["It is 4000000000000002"] * 8
            calls = [pool.submit(send, gateway, body) for body in [HELLO, STREAMED] * 4]
            rules.write_text(f"{original}\nedition := {len(digests)}\n")
            gateway.send_signal(signal.SIGHUP)
            for response in (call.result() for call in calls):
                assert (response.status, "[card]" in response.text) == (200, True)
                assert "400" not in response.text
                digests.add(response.headers["Acs-Policy-Digest"])
