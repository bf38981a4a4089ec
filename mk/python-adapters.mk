# The Python adapters against the real frameworks, in an environment of their own.

ADAPTERS_ENV := $(TOOLS)/python-adapters
ADAPTERS_PYTHON := $(ADAPTERS_ENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)/python

.PHONY: test-python-adapters
test: test-python-adapters

test-python-adapters: $(LIBRARY) $(ADAPTERS_ENV)/installed
	cd bindings/python && $(WITH_PYTHON_SDK) "$(ADAPTERS_PYTHON)" -m pytest -q tests/adapters $(PYTEST_ARGS)

$(ADAPTERS_ENV)/installed: bindings/python/tests/adapters/requirements.txt
	$(PYTHON) -m venv "$(ADAPTERS_ENV)"
	"$(ADAPTERS_PYTHON)" -m pip install --quiet --disable-pip-version-check --no-compile -r $<
	touch $@
