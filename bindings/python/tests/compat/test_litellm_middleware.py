import json
import re

import pytest
from litellm_proxy import HEADERS, chat, message_of
from starlette.middleware.exceptions import ExceptionMiddleware
from starlette.responses import JSONResponse
from starlette.testclient import TestClient

from adapters.policy import MODEL_POINTS, SECRET, control_at
from agent_control_specification import (
    AdapterUnsupportedError,
    AgentControlInterruption,
    guard_litellm_proxy,
)
from support import blocked

ROUTES = {
    "/v1/chat/completions": chat,
    "/chat/completions": chat,
    "/v1/responses": lambda text, **more: {"model": "gpt", "input": text, **more},
    "/v1/messages": lambda text, **more: chat(text, model="claude", max_tokens=5, **more),
}


@pytest.fixture
def client_of(running_proxy, model):
    def connect(app):
        client = TestClient(app, headers=HEADERS)
        client.portal = running_proxy.client.portal  # The event loop in which the proxy started.
        return client

    return connect


@pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])
@pytest.mark.parametrize("path", ROUTES)
def test_requests_and_answers_are_redacted_and_denied(client_of, model, path, stream):
    model.replies += [f"It is {SECRET}", "forbidden"]
    control = control_at(*MODEL_POINTS)
    client = client_of(guard_litellm_proxy(control))
    response = client.post(path, json=ROUTES[path](SECRET, stream=stream))
    assert (response.status_code, "It is [hidden]" in response.text) == (200, True)
    assert SECRET not in response.text + json.dumps(model.requests)
    transport = {"adapter": "litellm_proxy", "method": "POST", "path": path}
    assert control.snapshots("pre_model_call")[0]["transport"] == transport
    for text, point in ("forbidden", "pre_model_call"), ("hi", "post_model_call"):
        with blocked("forbidden", point):
            client.post(path, json=ROUTES[path](text, stream=stream))
    assert len(model.requests) == 2


def test_a_block_can_become_a_response(client_of):
    def refuse(request, stop):
        return JSONResponse({"error": {"message": str(stop)}}, 400)

    guarded = guard_litellm_proxy(control=control_at("pre_model_call"))
    client = client_of(ExceptionMiddleware(guarded, {AgentControlInterruption: refuse}))
    assert client.post("/v1/chat/completions", json=chat("forbidden")).status_code == 400


def test_an_error_is_judged_and_keeps_its_status(client_of, model):
    model.replies += [429]
    control = control_at()
    response = client_of(guard_litellm_proxy(control)).post("/chat/completions", json=chat("hi"))
    assert response.status_code == 429
    assert control.snapshots("post_model_call")[0]["model_response"] == response.json()


def test_evaluate_only_changes_nothing(client_of, model):
    model.replies += [SECRET]
    client = client_of(guard_litellm_proxy(control_at(*MODEL_POINTS), mode="evaluate_only"))
    response = client.post("/chat/completions", json=chat("forbidden", stream=True))
    assert message_of(response)["content"] == SECRET


def test_what_the_policy_could_not_see_is_refused(client_of, running_proxy, model):
    client = client_of(guard_litellm_proxy(running_proxy.app, control=control_at()))
    for path, request in (
        ("/v1/chat/completions?model=claude", {"json": chat("hi")}),
        ("/v1/chat/completions", {"data": {"model": "gpt"}}),
        ("/openai/deployments/gpt/chat/completions", {"json": chat("hi")}),
        ("/key/v1/batches", {"json": {}}),
    ):
        with blocked("adapter_unsupported"):
            client.post(path, **request)
    with blocked("adapter_unsupported"), client.websocket_connect("/v1/responses"):
        pass
    with blocked("streaming_unsupported"):
        client.post("/v1/completions", json={"model": "gpt", "prompt": "hi", "stream": True})
    assert model.requests == []
    assert client.get("/health/liveliness").status_code == 200
    assert client.get("/v1/models").json()["data"]


def test_the_proxys_root_path_hides_no_route(client_of, running_proxy, monkeypatch):
    monkeypatch.setattr(running_proxy.app, "root_path", "/team")
    client = client_of(guard_litellm_proxy(control_at("pre_model_call")))
    with blocked("forbidden"):
        client.post("/team/chat/completions", json=chat("forbidden"))


def test_no_model_route_of_the_proxy_passes_unjudged(client_of, running_proxy):
    from litellm.proxy.auth.route_checks import RouteChecks

    control, unjudged, refused = control_at(), set(), 0
    client = client_of(guard_litellm_proxy(control, JSONResponse({})))
    for template, methods in running_proxy.app.openapi()["paths"].items():
        path = re.sub(r"\{.*?\}", "x", template)
        for method in methods if RouteChecks.is_llm_api_route(path) else ():
            control.seen.clear()
            try:
                client.request(method, path, json={})
            except AdapterUnsupportedError:
                refused += 1
            else:
                unjudged |= set() if control.seen else {(method, path)}
    assert refused > 100
    assert all(method == "get" and "model" in path for method, path in unjudged), unjudged
