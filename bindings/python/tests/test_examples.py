import json
import os
import re
import shutil
import sys
import venv

import pytest

from support import DEMO, ROOT, run

# An example with its own requirements is run by the suite that installs them.
EXAMPLES = [
    expected.parent
    for expected in sorted(ROOT.glob("examples/*/expected.txt"))
    if expected.with_name("main.py").exists()
    and not expected.with_name("requirements.txt").exists()
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example(example, tmp_path):
    output = run([sys.executable, "-X", "utf8", example / "main.py"], cwd=tmp_path, encoding="utf8")
    assert output == (example / "expected.txt").read_text("utf8")


@pytest.mark.parametrize("folder", ["docs", "docs/reference"])
@pytest.mark.parametrize("page", ["python.md", "enforcement.md"])
def test_the_manuals_samples_print_what_they_say(folder, page):
    samples = re.findall(r"```python\n(.*?)```", (ROOT / folder / page).read_text(), re.DOTALL)
    source = "\n".join(samples)
    expected = re.findall(r"^.*print\(.*\)  # (.*)$", source, re.MULTILINE)
    assert len(expected) >= len(samples) > 0
    assert run([sys.executable, "-W", "error", "-c", source], cwd=ROOT).splitlines() == expected


def test_the_benchmark_reports():
    bench = ROOT / "bench/python"
    command = [sys.executable, bench / "bench.py", DEMO, bench / "request.json", "--seconds=0"]
    figures = json.loads(run(command))
    assert (list(figures), figures["decision"]) == (["median_ns", "p99_ns", "decision"], "allow")


def test_the_wheel_works_alone_in_an_empty_environment(wheel, tmp_path):
    version = (ROOT / "VERSION").read_text().strip()
    tag = "manylinux_2_28_" if sys.platform == "linux" else ""
    assert wheel.name.startswith(f"libacs-{version}-py3-none-{tag}")

    venv.create(tmp_path / "env", symlinks=os.name != "nt")
    scripts = tmp_path / "env" / ("Scripts" if os.name == "nt" else "bin")
    python = shutil.which("python", path=scripts)
    bare = {"PATH": str(scripts), "SYSTEMROOT": os.environ.get("SYSTEMROOT", "")}
    run([sys.executable, "-m", "pip", "--python", python, "install", "--no-index", wheel], env=bare)

    agent = shutil.copytree(DEMO.parent, tmp_path / "agent")
    output = run([python, agent / "main.py"], cwd=tmp_path, env=bare)
    assert output == (agent / "expected.txt").read_text()
    assert version in run([shutil.which("acs", path=scripts), "--version"], env=bare)
    without_extra = "try: import agent_control_spec\nexcept ImportError as error: print(error)"
    assert 'pip install "agent-hooks-sdk' in run([python, "-c", without_extra], env=bare)
