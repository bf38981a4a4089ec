import os
import re
import sys
from pathlib import Path

import pytest

from support import ROOT, python_command, run

EXAMPLES = [path.parent for path in sorted(ROOT.glob("examples/python-*/requirements.txt"))]
MANUAL = (ROOT / "docs/python-adapters.md").read_text()
TESTED = Path(__file__).with_name("requirements.txt").read_text().replace("[ctk]", "").split()


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example(example, tmp_path):
    output = run([sys.executable, example / "main.py"], cwd=tmp_path)
    assert output == (example / "expected.txt").read_text()
    assert set((example / "requirements.txt").read_text().split()) <= set(TESTED)


def test_the_manuals_samples_print_what_they_say(model):
    source = "\n".join(re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL))
    expected = re.findall(r"^print\(.*\)  # (.*)$", source, re.MULTILINE)
    model.replies += ["Write to dana@example.com."] * 3
    urls = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), model.url)
    environment = os.environ | urls | {"OPENAI_API_KEY": "unused"}
    assert run([sys.executable, "-c", source], cwd=ROOT, env=environment).splitlines() == expected
    assert model.replies == []


def test_the_manual_names_the_tested_versions():
    pins = [pin.split("==") for pin in TESTED if not pin.startswith("pytest")]
    assert [name for name, version in pins if f"`{name}` {version}" not in MANUAL] == []


def test_importing_the_sdk_imports_no_framework():
    source = """
        before = set(sys.modules)
        import agent_control_specification
        packages = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*sorted(packages - sys.stdlib_module_names))
    """
    assert run(python_command(source)).split() == ["agent_control_specification"]
