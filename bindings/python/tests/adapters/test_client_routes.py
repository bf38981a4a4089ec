"""Calls every public method of the guarded clients, so that a new route cannot go unnoticed."""

import inspect
import warnings
from types import SimpleNamespace

import anthropic
import openai
import pytest
from calling import done, entered, items
from policy import public_names

from agent_control_specification import (
    AgentControlBlocked,
    guard_anthropic_client,
    guard_openai_client,
)
from support import DENY, control_with, loopback_server

# They send nothing.
LOCAL = {"close", "copy", "is_closed", "platform_headers", "with_middleware", "with_options"}
LOCAL_PATHS = {
    "beta.agents.sessions.artifacts.for_result",
    "beta.webhooks.parse_unverified",
    "beta.webhooks.unwrap",
    "webhooks.unwrap",
    "webhooks.verify_signature",
}
LISTING = {"models.list", "models.retrieve", "beta.models.list", "beta.models.retrieve"}
FILES = ("archive", "data", "file", "image", "recording", "video")
ARGUMENTS = dict.fromkeys(FILES, b"x") | {
    "body": {},
    "cast_to": object,
    "files": [b"x"],
    "max_tokens": 1,
    "messages": [],
    "tools": [],
}


def special_arguments(folder):
    """What some methods need before they would send anything."""

    def named(names):
        return dict.fromkeys(names.split(), "x")

    file = folder / "a.txt"
    file.write_text("x")
    return {
        "admin.organization.external_keys.create": named("external_id kms_arn name role_arn type"),
        "audio.voices.create": named("name prompt type"),
        "beta.agents.automations.create": named("name run_at target type"),
        "beta.agents.environments.files.create": named("file_id path type"),
        "beta.agents.environments.files.prepare": {"files": {"/workspace/a": file}},
        "beta.agents.environments.files.prepare_directory": {
            "root": folder,
            "destination": "/workspace",
            "include": ["*.txt"],
        },
        "beta.agents.environments.files.upload": {"file": file, "path": "/workspace/a"},
        "request": {"cast_to": object, "options": SimpleNamespace(method="post", url="/x")},
        "responses.stream": named("input model"),
        "uploads.upload_file_chunked": {"file": file},
    }


def methods(resource, prefix=""):
    for name in public_names(resource):
        # These wrap the methods that are walked anyway, and test_clients.py has them.
        if name in ("with_raw_response", "with_streaming_response", "websocket_base_url"):
            continue
        member = getattr(resource, name)
        if ".resources." in type(member).__module__:
            yield from methods(member, f"{prefix}{name}.")
        elif callable(member) and name not in LOCAL:
            yield prefix + name, member


async def use(method, special):
    parameters = inspect.signature(method).parameters.values()
    arguments = {
        parameter.name: ARGUMENTS.get(parameter.name, "x")
        for parameter in parameters
        if parameter.default is parameter.empty
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    outcome = await done(method(**arguments | special))
    if hasattr(outcome, "__enter__") or hasattr(outcome, "__aenter__"):
        async with entered(outcome) as opened:
            await items(opened)
    elif inspect.isgenerator(outcome) or inspect.isasyncgen(outcome):
        await items(outcome)


def reason_of(error):
    for candidate in (error, error.__cause__):
        if isinstance(candidate, AgentControlBlocked):
            return candidate.result.verdict.reason
    return repr(error)


@pytest.mark.parametrize(
    ("guard", "kind"),
    [
        (guard_openai_client, openai.OpenAI),
        (guard_openai_client, openai.AsyncOpenAI),
        (guard_anthropic_client, anthropic.Anthropic),
        (guard_anthropic_client, anthropic.AsyncAnthropic),
    ],
)
async def test_every_method_is_guarded_or_refused(guard, kind, tmp_path):
    received, outcomes, special = [], {}, special_arguments(tmp_path)

    def respond(request):
        received.append(request.path.partition("?")[0].removeprefix("/v1"))
        return 200, b'{"data": []}', ("Content-Type", "application/json")

    control = control_with({"pre_model_call": DENY})
    with loopback_server(respond) as url, warnings.catch_warnings(action="ignore"):
        async with entered(guard(control, kind(base_url=url, api_key="key"))) as client:
            for path, method in methods(client):
                try:
                    await use(method, special.get(path, {}))
                    outcomes[path] = "ran"
                except Exception as error:
                    outcomes[path] = reason_of(error)

    stopped = ("no", "runtime_error:adapter_unsupported")
    others = {path: end for path, end in outcomes.items() if end not in stopped}
    assert {path: others[path] for path in others.keys() - LOCAL_PATHS - LISTING} == {}
    assert set(received) == {"/models", "/models/x"}
    assert sum(end == "no" for end in outcomes.values()) >= 6
