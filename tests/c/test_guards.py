"""Each scenario runs in a process of its own, under AddressSanitizer and a timeout."""

import re
import shutil
from pathlib import Path

import pytest

SCENARIOS = [
    (source.name, name)
    for source in sorted(Path(__file__).parent.glob("guard_*.c"))
    for name in re.findall(r"SCENARIO\((\w+)\)", source.read_text())
]
assert SCENARIOS


@pytest.fixture(scope="module")
def library_copy(prefix, tmp_path_factory):
    (library,) = (path for path in (prefix / "lib").glob("libacs*") if not path.is_symlink())
    return shutil.copy(library, tmp_path_factory.mktemp("copy") / "copy.so")


@pytest.mark.parametrize(("source", "scenario"), SCENARIOS)
def test_guard(source, scenario, build, run, library_copy):
    done = run(build(source), scenario, cwd=library_copy.parent)
    assert done.stdout + done.stderr == ""
