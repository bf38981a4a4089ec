"""Gives the frameworks an empty environment, a scratch home, and no host but this one."""

import atexit
import os
import shutil
import sys
import tempfile

import pytest

from support import ROOT

sys.path.insert(0, str(ROOT / "examples"))
home = tempfile.mkdtemp()
atexit.register(shutil.rmtree, home, ignore_errors=True)
for name in os.environ.keys() - {"ACS_LIBRARY", "PATH", "SYSTEMROOT"}:
    del os.environ[name]
os.environ.update(
    HOME=home,
    USERPROFILE=home,
    CREWAI_DISABLE_TELEMETRY="true",
    CREWAI_DISABLE_VERSION_CHECK="true",
    CREWAI_TRACING_ENABLED="false",
    CREWAI_TESTING="true",
    OTEL_SDK_DISABLED="true",
    DISABLE_TELEMETRY="true",
    LITELLM_MODE="PRODUCTION",
    LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS="True",
    LITELLM_LOCAL_AUTOROUTER_PRESETS="True",
    LITELLM_LOCAL_BLOG_POSTS="True",
    LITELLM_LOCAL_MODEL_COST_MAP="True",
    LITELLM_LOCAL_POLICY_TEMPLATES="True",
)


@sys.addaudithook
def refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        raise OSError("the tests reach only 127.0.0.1")


def pytest_configure(config):
    # The packages are not pinned, and their own warnings are no failure of ours.
    config.addinivalue_line("filterwarnings", "ignore")
    config.addinivalue_line("filterwarnings", "error:::agent_control_specification")


@pytest.fixture(scope="session")
def model_server():
    from scripted_model import ScriptedModel

    with ScriptedModel() as server:
        yield server


@pytest.fixture
def model(model_server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model_server.replies, model_server.requests = [], []
    return model_server


@pytest.fixture(scope="session")
def running_proxy(model_server, tmp_path_factory):
    from litellm_proxy import started

    with started(model_server.url, tmp_path_factory.mktemp("proxy")) as proxy:
        yield proxy
