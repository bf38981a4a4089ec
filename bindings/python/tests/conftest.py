import asyncio
import inspect
import os
import sys
from pathlib import Path

import pytest

if not Path(os.environ.get("ACS_LIBRARY", "")).is_file():
    raise pytest.UsageError("run `make test-python`, which builds the library and names it")


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    from support import ROOT, run  # Late, so that a missing library is reported first.

    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder]
    run(build, cwd=ROOT / "bindings/python", env=os.environ | {"ACS_PREBUILT": "1"})
    [built] = folder.glob("*.whl")
    return built


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs each async test in its own event loop."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}
    asyncio.run(asyncio.wait_for(test(**arguments), 120))
    return True
