# acs mcp-proxy between the official Python client and server.

MCP_PYTHON := $(TOOLS)/mcp/$(if $(filter Windows_NT,$(OS)),Scripts,bin)/python

.PHONY: test-mcp
test: test-mcp

test-mcp: $(COMMAND) $(TOOLS)/mcp/installed
	ACS_COMMAND=$(CURDIR)/$(COMMAND) $(MCP_PYTHON) -m pytest -q tests/mcp

$(TOOLS)/mcp/installed: tests/mcp/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(MCP_PYTHON) -m pip install --quiet --disable-pip-version-check -r $<
	touch $@
