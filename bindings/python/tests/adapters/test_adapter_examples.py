import json
import os
import re
import sys
from pathlib import Path

import pytest

from support import ROOT, python_command, run

EXAMPLES = [path.parent for path in sorted(ROOT.glob("examples/python-*/requirements.txt"))]
TESTED = Path(__file__).with_name("requirements.txt").read_text().split()
REFUND = [("refund", {"amount": 450})]
ADDRESS = "Write to dana@example.com."
SCRIPTS = {
    "README.md": [ADDRESS],
    "docs/adapters.md": [[("refund", {"amount": 900})], "I cannot."],
    "docs/python-adapters.md": [REFUND, "Sent to dana@example.com."] * 4,
    "docs/python-wrappers.md": [ADDRESS] * 3,
    "docs/adapter-kit.md": [],
    "docs/streams.md": [ADDRESS],
    "docs/reference/adapters.md": [ADDRESS],
    "docs/reference/wrappers.md": [ADDRESS],
    "docs/reference/streams.md": [],
}


def manual(page):
    return (ROOT / page).read_text()


def samples(page, language="python"):
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", manual(page), re.DOTALL))


def assert_prints_what_it_says(source, model, folder):
    (folder / "examples").symlink_to(ROOT / "examples")
    expected = re.findall(r"^ *print\(.*\)  # (.*)$", source, re.MULTILINE)
    kept = os.environ.keys() & {"ACS_LIBRARY", "PYTHONPATH", "SYSTEMROOT"}
    environment = {name: os.environ[name] for name in kept}
    environment |= dict.fromkeys(("HOME", "USERPROFILE"), str(folder))
    environment |= dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), model.url)
    environment |= {"OPENAI_API_KEY": "unused", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
    assert (
        run([sys.executable, "-c", source], cwd=folder, env=environment).splitlines()
        == expected
        != []
    )
    assert model.replies == []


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
    model.replies += SCRIPTS[page]
    assert_prints_what_it_says(samples(page), model, tmp_path)


async def test_the_relay_sample_sends_redacted_events(model, monkeypatch):
    monkeypatch.chdir(ROOT)
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    model.replies += [ADDRESS]
    page = {}
    exec(samples("docs/streams.md"), page)
    chunk = {"choices": [{"index": 0, "delta": {"content": ADDRESS}}]}
    events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
    response = await page["relay"]({"messages": page["messages"], "stream": True}, lambda _: events)
    body = b"".join([piece async for piece in response.body_iterator])
    assert b"[REDACTED]" in body
    assert b"dana" not in body


def test_the_manual_shows_the_examples_policy():
    assert samples("docs/adapters.md", "rego") in manual("examples/support-desk/policy/desk.rego")


def test_the_manual_names_the_tested_versions():
    pages = "".join(map(manual, SCRIPTS))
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
