"""Runs the real coding agents against a scripted model.

The agents call home and read their user's settings. Each therefore gets a new home, a new
project and an empty environment, and runs only where loopback is the one network interface:
start pytest under `unshare -rn`.
"""

import contextlib
import dataclasses
import fcntl
import json
import os
import shlex
import shutil
import signal
import socket
import struct
import subprocess
from pathlib import Path

from model import AgentModel

MODULES = Path(__file__).resolve().parent / "node_modules"


@dataclasses.dataclass
class Run:
    returncode: int
    stdout: str
    stderr: str
    requests: list

    @property
    def seen(self):
        """Every text that reached the model, one after another, without JSON's escapes."""
        return "\n".join(_texts(self.requests))


class Agent:
    """`settings` is the agent's folder in `home`. Tests may change `env`, `flags` and `model`."""

    name: str
    model: str | None
    flags: tuple[str, ...]
    settings_variable: str | None = None

    def __init__(self, folder):
        self.home, self.project = Path(folder) / "home", Path(folder) / "project"
        self.settings = self.home / f".{self.name}"
        for made in self.settings, self.project, self.home / "tmp":
            made.mkdir(parents=True, exist_ok=True)
        self.env = {"HOME": str(self.home), "TMPDIR": str(self.home / "tmp"), "PATH": os.defpath}
        if self.settings_variable:
            self.env[self.settings_variable] = str(self.settings)

    def run(self, *replies, prompt="Do the task.", timeout=90):
        """Gives the model's replies in turn. A reply is a text, a call or a list of calls."""
        isolate()
        replies = [[reply] if isinstance(reply, tuple) else reply for reply in replies]
        with AgentModel(*replies) as model:
            command, variables = self._prepare(model.url, prompt)
            with subprocess.Popen(
                [*command, *self.flags],
                cwd=self.project,
                env=variables | self.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            ) as process:
                try:
                    stdout, stderr = process.communicate(timeout=timeout)
                finally:
                    with contextlib.suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
        return Run(process.returncode, stdout, stderr, model.requests)

    def _prepare(self, url, prompt):
        """Writes the agent's base settings, and returns its command and its variables."""
        raise NotImplementedError


class Claude(Agent):
    name, model, settings_variable = "claude", None, "CLAUDE_CONFIG_DIR"
    flags = ("--permission-mode", "default", "--allowedTools", "Bash,Read,Write,Edit")

    def shell(self, command):
        return "Bash", {"command": command, "description": "test"}

    def read(self, path):
        return "Read", {"file_path": str(self.project / path)}

    def write(self, path, text):
        return "Write", {"file_path": str(self.project / path), "content": text}

    def _prepare(self, url, prompt):
        command = [_installed("@anthropic-ai/claude-code-*/claude"), "-p", prompt]
        return command + ["--model", self.model] * bool(self.model), {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_ERROR_REPORTING": "1",
        }


class Codex(Agent):
    """Runs only hooks that its settings trust."""

    name, model, settings_variable = "codex", "gpt-5.5", "CODEX_HOME"
    flags = ("--sandbox", "workspace-write")

    def shell(self, command):
        return "exec_command", {"cmd": command, "login": False}

    def read(self, path):
        return self.shell(shlex.join(["cat", str(self.project / path)]))

    def write(self, path, text):
        lines = "".join(f"+{line}\n" for line in text.splitlines())
        patch = f"*** Begin Patch\n*** Add File: {self.project / path}\n{lines}*** End Patch\n"
        return "apply_patch", patch

    def _prepare(self, url, prompt):
        # Given as arguments, so that config.toml stays as the test left it.
        settings = {
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "feedback.enabled": False,
            "features.plugins": False,
            "features.apps": False,
            # Its sandbox can leave an empty .git in each folder that it may write.
            "sandbox_workspace_write.exclude_slash_tmp": True,
            "model_provider": "scripted",
            "model_providers.scripted.name": "scripted",
            "model_providers.scripted.base_url": f"{url}/v1",
            "model_providers.scripted.env_key": "SCRIPTED_KEY",
            "model_providers.scripted.wire_api": "responses",
        }
        command = [_installed("@openai/codex-*/vendor/*/bin/codex"), "exec", prompt]
        command += ["--skip-git-repo-check", *["--model", self.model] * bool(self.model)]
        command += [f"--config={key}={json.dumps(value)}" for key, value in settings.items()]
        return command, {"SCRIPTED_KEY": "dummy"}


class Gemini(Agent):
    name, model = "gemini", "gemini-2.5-flash"
    flags = ("--approval-mode", "yolo")

    def shell(self, command):
        return "run_shell_command", {"command": command, "description": "test"}

    def read(self, path):
        return "read_file", {"file_path": str(self.project / path)}

    def write(self, path, text):
        return "write_file", {"file_path": str(self.project / path), "content": text}

    def _prepare(self, url, prompt):
        file = self.settings / "settings.json"
        found = json.loads(file.read_text()) if file.exists() else {}
        base = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
        }
        file.write_text(json.dumps(_merged(base, found), indent=2))
        command = [shutil.which("node"), _installed("@google/gemini-cli/bundle/gemini.js")]
        return [*command, "-p", prompt, "--model", self.model], {
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_API_KEY": "dummy",
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
            "GEMINI_CLI_NO_RELAUNCH": "true",
        }


class Copilot(Agent):
    name, model, settings_variable = "copilot", "gpt-4.1", "COPILOT_HOME"
    flags = ("--allow-all-tools",)

    def shell(self, command):
        return "bash", {"command": command, "description": "test"}

    def read(self, path):
        return "view", {"path": str(self.project / path)}

    def write(self, path, text):
        return "create", {"path": str(self.project / path), "file_text": text}

    def _prepare(self, url, prompt):
        return [_installed("@github/copilot-*/copilot"), "-p", prompt, "--no-auto-update"], {
            "COPILOT_OFFLINE": "true",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_MODEL": self.model,
            "COPILOT_PROVIDER_TYPE": "openai",
            "COPILOT_PROVIDER_BASE_URL": f"{url}/v1",
            "COPILOT_PROVIDER_API_KEY": "dummy",
            # It would unpack 235 MB into each new home.
            "XDG_CACHE_HOME": str(MODULES / ".cache"),
        }


AGENTS = Claude, Codex, Gemini, Copilot


def isolate():
    """Brings loopback up, and refuses to go on if there is any other network interface."""
    others = [name for _, name in socket.if_nameindex() if name != "lo"]
    if others:
        raise RuntimeError(f"the agents could reach {', '.join(others)}: run under `unshare -rn`")
    set_flags, up = 0x8914, 1  # SIOCSIFFLAGS and IFF_UP
    with socket.socket() as control:
        fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))


def _installed(pattern):
    found = sorted(MODULES.glob(pattern))
    if not found:
        raise RuntimeError(f"no {pattern}: run `npm ci --ignore-scripts` in {MODULES.parent}")
    return str(found[0])


def _merged(base, over):
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}


def _texts(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _texts(member)
