# The Python adapters against the real frameworks, in an environment of their own.

ADAPTERS_PINS := bindings/python/tests/adapters/requirements.txt
ADAPTERS_ENV := $(TOOLS)/python-adapters
NEWEST_ENV := $(TOOLS)/python-newest
ENV_PYTHON := $(if $(filter Windows_NT,$(OS)),Scripts,bin)/python
ADAPTER_TESTS := -m pytest -q -n 2 tests/adapters $(PYTEST_ARGS)

.PHONY: test-python-adapters test-frameworks test-python-frameworks bench-python-adapters
test: test-python-adapters
test-frameworks: test-python-frameworks ## Run every adapter on the newest frameworks
bench: bench-python-adapters

test-python-adapters: $(LIBRARY) $(ADAPTERS_ENV)/installed
	cd bindings/python && $(WITH_PYTHON_SDK) "$(ADAPTERS_ENV)/$(ENV_PYTHON)" $(ADAPTER_TESTS)

$(ADAPTERS_ENV)/installed: $(ADAPTERS_PINS)
	$(PYTHON) -m venv "$(ADAPTERS_ENV)"
	"$(ADAPTERS_ENV)/$(ENV_PYTHON)" -m pip install --quiet --disable-pip-version-check --no-compile -r $<
	touch $@

# agent-hooks-sdk has only pre-releases, which a lower bound admits.
test-python-frameworks: $(LIBRARY)
	$(PYTHON) -m venv --clear "$(NEWEST_ENV)"
	sed 's/==/>=/' $(ADAPTERS_PINS) > "$(NEWEST_ENV)/requirements.txt"
	"$(NEWEST_ENV)/$(ENV_PYTHON)" -m pip install --quiet --disable-pip-version-check --no-compile -r "$(NEWEST_ENV)/requirements.txt"
	cd bindings/python && $(WITH_PYTHON_SDK) "$(NEWEST_ENV)/$(ENV_PYTHON)" $(ADAPTER_TESTS)

bench-python-adapters: $(LIBRARY) $(ADAPTERS_ENV)/installed
	$(WITH_PYTHON_SDK) "$(ADAPTERS_ENV)/$(ENV_PYTHON)" bench/python/adapters.py
