# acs gateway and acs mcp-proxy between the official clients and real servers.

PROXY_TESTS := tests/proxies
FILES_SERVER := $(PROXY_TESTS)/node_modules/.package-lock.json
# These are the environments of the adapters' tests, which have the same packages.
CLIENTS_ENV := $(TOOLS)/python-adapters
LITELLM_ENV := $(TOOLS)/python-compat-litellm
WITH_COMMAND = ACS_COMMAND="$(CURDIR)/$(COMMAND)" ACS_LIBRARY="$(CURDIR)/$(LIBRARY)" PYTHONPATH="$(CURDIR)/examples:$(CURDIR)/bindings/python/src"

.PHONY: test-proxies test-litellm bench-proxies
test: test-proxies
bench: bench-proxies

test-proxies: $(COMMAND) $(LIBRARY) $(CLIENTS_ENV)/installed $(FILES_SERVER)
	$(WITH_COMMAND) "$(CLIENTS_ENV)/$(ENV_PYTHON)" -m pytest -q -n 2 $(PROXY_TESTS) --ignore $(PROXY_TESTS)/test_litellm.py $(PYTEST_ARGS)

test-litellm: $(COMMAND) $(LITELLM_ENV)/installed ## Run the gateway behind a real LiteLLM proxy
	$(WITH_COMMAND) "$(LITELLM_ENV)/$(ENV_PYTHON)" -m pytest -q $(PROXY_TESTS)/test_litellm.py $(PYTEST_ARGS)

$(FILES_SERVER): $(PROXY_TESTS)/package-lock.json
	cd $(PROXY_TESTS) && npm ci --prefer-offline --ignore-scripts --no-audit --no-fund

bench-proxies: $(COMMAND)
	CGO_ENABLED=0 go run -trimpath ./bench/proxies $(COMMAND)
