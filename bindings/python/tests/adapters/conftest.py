import os
import sys

import pytest

from support import ROOT

sys.path.insert(0, str(ROOT / "examples"))
os.environ.update(
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    OTEL_SDK_DISABLED="true",
    NO_PROXY="127.0.0.1",
    no_proxy="127.0.0.1",
)


@pytest.fixture
def model():
    from scripted_model import ScriptedModel

    with ScriptedModel() as server:
        yield server


@pytest.fixture
def ran():
    """What the tools of a test were called with."""
    return []
