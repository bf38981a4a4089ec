import os
import re
import sys
from pathlib import Path

import pytest

from support import ROOT, python_command, run

EXAMPLES = [path.parent for path in sorted(ROOT.glob("examples/python-*/requirements.txt"))]
TESTED = Path(__file__).with_name("requirements.txt").read_text().split()
REFUND = [("refund", {"amount": 450})]
SCRIPTS = {
    "python-adapters": [REFUND, "Sent to dana@example.com."] * 4,
    "python-wrappers": ["Write to dana@example.com."] * 3,
    "adapter-kit": [],
}


def manual(page):
    return (ROOT / f"docs/{page}.md").read_text()


def without_extras(pins):
    return {re.sub(r"\[.*\]", "", pin) for pin in pins}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example(example, tmp_path):
    output = run([sys.executable, example / "main.py"], cwd=tmp_path)
    assert output == (example / "expected.txt").read_text()
    assert without_extras((example / "requirements.txt").read_text().split()) <= without_extras(
        TESTED
    )


@pytest.mark.parametrize("page", SCRIPTS)
def test_the_manuals_samples_print_what_they_say(page, model, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    source = "\n".join(re.findall(r"```python\n(.*?)```", manual(page), re.DOTALL))
    expected = re.findall(r"^print\(.*\)  # (.*)$", source, re.MULTILINE)
    model.replies += SCRIPTS[page]
    urls = dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), model.url)
    environment = (
        os.environ | urls | {"OPENAI_API_KEY": "unused", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
    )
    assert (
        run([sys.executable, "-c", source], cwd=tmp_path, env=environment).splitlines() == expected
    )
    assert model.replies == []


def test_the_manual_names_the_tested_versions():
    pages = "".join(map(manual, ("adapters", *SCRIPTS)))
    pins = [pin.split("==") for pin in without_extras(TESTED)]
    named = [(name, version) for name, version in pins if not re.search("pytest|sqlite", name)]
    assert [name for name, version in named if f"`{name}` {version}" not in pages] == []


def test_importing_the_sdk_imports_no_framework():
    source = """
        before = set(sys.modules)
        import agent_control_specification
        packages = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*sorted(packages - sys.stdlib_module_names))
    """
    assert run(python_command(source)).split() == ["agent_control_specification"]
