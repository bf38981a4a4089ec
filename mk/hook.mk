# acs hook in the real coding agents. This is not part of CI, which replays their payloads in Go.

AGENT_TESTS := tests/agents
AGENTS := $(AGENT_TESTS)/node_modules/.package-lock.json

.PHONY: test-agents bench-hook
bench: bench-hook

# The agents call home, so they get a network that has only loopback.
test-agents: $(COMMAND) $(TOOLS)/python-adapters/installed $(AGENTS) ## Run Claude Code, Codex, Gemini CLI and Copilot CLI under the hook
	ACS_COMMAND="$(CURDIR)/$(COMMAND)" PYTHONPATH="$(CURDIR)/examples" \
		unshare -rn "$(TOOLS)/python-adapters/$(ENV_PYTHON)" -m pytest -q $(AGENT_TESTS) $(PYTEST_ARGS)

$(AGENTS): $(AGENT_TESTS)/package-lock.json
	cd $(AGENT_TESTS) && npm ci --prefer-offline --ignore-scripts --no-audit --no-fund

bench-hook: $(COMMAND)
	$(PYTHON) bench/hook.py $(COMMAND)
