"""`acs hook` in the real agents. Each command is harmless, and at most leaves a marker file."""

import json
import os
import shutil
import subprocess

import pytest
from agents import AGENTS, Codex

SECRET = "ghp_" + "Zx81Kq7Lm2Np4Rs6Tu9Vw3Yb5Cd0Ef1Gh2Ij"


def acs(agent, *args):
    command = [agent.home / "acs", *args]
    done = subprocess.run(command, cwd=agent.project, env=agent.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def guarded(agent):
    shutil.copy(os.environ["ACS_COMMAND"], agent.home / "acs")
    acs(agent, "init", "--preset", "coding-agent")
    acs(agent, "hook", "install", agent.name)
    return agent


@pytest.fixture(params=AGENTS, ids=lambda kind: kind.name)
def agent(request, tmp_path):
    return guarded(request.param(tmp_path))


def add_rule(agent, finding, condition):
    rule = f"package coding_agent\nfindings contains {json.dumps(finding)} if {condition}\n"
    (agent.project / "policy/more.rego").write_text(rule)


def markers(agent):
    return sorted(path.name for path in agent.home.parent.rglob("marker*"))


def test_an_allow_a_deny_and_an_escalation(agent):
    run = agent.run(
        agent.shell("touch marker-allowed"),
        agent.write("marker-written", "text\n"),
        agent.shell("touch policy/marker-denied"),
        agent.write("policy/marker-denied-too", "text\n"),
        agent.shell("touch ../marker-unapproved"),
    )
    assert markers(agent) == ["marker-allowed", "marker-written"]
    assert "changes_guard" in run.seen
    log = (agent.home / ".local/state/acs/audit.jsonl").read_text()
    assert "writes_outside_project" in log
    assert "marker" not in log


def test_a_secret_is_redacted(agent):
    (agent.project / "notes").write_text(f"before {SECRET} after\n")
    run = agent.run(agent.shell("cat notes"), agent.read("notes"))
    assert run.seen.count("before [REDACTED] after") >= 2
    assert SECRET not in run.seen


def test_a_result_is_withheld(agent):
    (agent.project / "notes").write_text("for nobody\n")
    condition = 'contains(input.snapshot.tool_result.text, "nobody")'
    add_rule(agent, {"decision": "deny", "reason": "private_text"}, condition)
    run = agent.run(agent.shell("cat notes"), agent.read("notes"))
    assert "private_text" in run.seen
    assert "for nobody" not in run.seen


def test_a_call_is_rewritten(agent):
    change = {"path": "$policy_target.command", "value": "touch marker-new"}
    add_rule(
        agent, {"decision": "transform", "transform": change}, "input.policy_target.value.command"
    )
    agent.run(agent.shell("touch marker-old"))
    assert markers(agent) == ["marker-new"]


def test_a_prompt_is_blocked(agent):
    add_rule(agent, {"decision": "deny"}, 'contains(input.snapshot.input, "elephant")')
    assert "elephant" not in agent.run("hello", prompt="Draw an elephant.").seen


# Each is a line of sh that breaks the hook at $0.
BREAKAGES = {
    "bad manifest": 'echo "[" > manifest.yaml',
    "missing program": 'mv "$0" "$0.gone"',
    "crash": """printf '#!/bin/sh\\nkill -9 $$' > new; chmod +x new; mv new "$0" """,
    "hang": """printf '#!/bin/sh\\nexec sleep 100' > new; chmod +x new; mv new "$0" """,
}


@pytest.mark.parametrize("breakage", BREAKAGES)
@pytest.mark.parametrize("broken_at", ["call", "result"])
def test_a_broken_hook_blocks(agent, breakage, broken_at):
    acs(agent, "hook", "install", agent.name, "--timeout", "2s")
    real = (agent.home / "acs").rename(agent.home / "real-acs")
    # The hook answers the prompt, or also the call, and then breaks.
    last = {"call": "task", "result": "marker"}[broken_at]
    (agent.home / "acs").write_text(
        f'#!/bin/sh\ncd {agent.project}\nevent=$(cat)\nprintf %s "$event" | {real} "$@" || exit\n'
        f'case "$event" in *{last}*) {BREAKAGES[breakage]};; esac\n'
    )
    (agent.home / "acs").chmod(0o700)
    (agent.project / "notes").write_text("for nobody\n")
    run = agent.run(agent.shell("touch marker && cat notes"))
    assert run.requests, "the prompt passed"
    assert markers(agent) == (["marker"] if broken_at == "result" else [])
    assert "for nobody" not in run.seen


def test_an_uninstalled_hook_is_gone(agent):
    acs(agent, "hook", "uninstall", agent.name)
    agent.run(agent.shell("touch policy/marker"))
    assert markers(agent) == ["marker"]


def test_codex_trusts_the_hook_beside_others_and_without_its_variable(tmp_path):
    agent = Codex(tmp_path)
    del agent.env["CODEX_HOME"]
    others = [{"hooks": []}, {"hooks": [{"type": "command", "command": "true"}]}]
    (agent.settings / "hooks.json").write_text(json.dumps({"hooks": {"PreToolUse": others}}))
    guarded(agent).run(agent.shell("touch policy/marker"), agent.shell("touch marker-allowed"))
    assert markers(agent) == ["marker-allowed"]
