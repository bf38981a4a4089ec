PYTHON_ENV := $(TOOLS)/python
PYTHON_BIN := $(PYTHON_ENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PYTHON_READY := $(PYTHON_ENV)/installed
# Runs the SDK from the checkout, with nothing installed.
WITH_PYTHON_SDK := ACS_LIBRARY="$(CURDIR)/$(LIBRARY)" PYTHONPATH="$(CURDIR)/bindings/python/src"
PYTHON_BENCH_ARGS ?= examples/demo/manifest.yaml bench/python/request.json

# Forks are tested on conda-forge's Python too, which is built for an old glibc and so lacks
# parts of `os`. OTHER_PYTHONS lists more interpreters.
CONDA_PYTHON_PREFIX := $(TOOLS)/conda-python
ifneq ($(wildcard $(CONDA_PYTHON_PREFIX)/bin/python)$(shell command -v micromamba),)
CONDA_PYTHON := $(CONDA_PYTHON_PREFIX)/bin/python
endif

PYTHON_SPEEDUPS := bindings/python/src/agent_control_specification/libacs-python$(suffix $(LIBRARY))
C_SOURCES += $(wildcard bindings/python/native/*.c)
C_HEADERS += bindings/python/native/cpython.h

# Whatever runs the SDK from the checkout asks for the library, and so gets these too.
$(LIBRARY): | $(PYTHON_SPEEDUPS)
$(PYTHON_SPEEDUPS): $(wildcard bindings/python/native/*) include/acs.h
	rm -f $@
	$(CC) -std=gnu11 -O2 -s -shared -fPIC -fvisibility=hidden -Wall -Wextra -Werror -Iinclude -o $@ $(filter %.c,$^)

.PHONY: demo test-python lint-python dist-python bench-python soak soak-python
test: test-python
lint: lint-python
dist: dist-python
soak: soak-python

$(PYTHON_READY): bindings/python/requirements-dev.txt
	$(PYTHON) -m venv "$(PYTHON_ENV)"
	"$(PYTHON_BIN)/python" -m pip install --quiet --disable-pip-version-check --no-compile -r $<
	touch $@

demo: $(LIBRARY) ## Run the example agent
	@$(WITH_PYTHON_SDK) $(PYTHON) examples/demo/main.py

$(CONDA_PYTHON_PREFIX)/bin/python:
	micromamba create --yes --quiet --prefix $(CONDA_PYTHON_PREFIX) --channel conda-forge python=3.13

test-python: $(LIBRARY) $(COMMAND) $(NOTICES) $(PYTHON_READY) | $(CONDA_PYTHON)
	cd bindings/python && $(WITH_PYTHON_SDK) ACS_OTHER_PYTHONS="$(CONDA_PYTHON) $(OTHER_PYTHONS)" \
		"$(PYTHON_BIN)/python" -m pytest -q $(PYTEST_ARGS)
ifndef CONDA_PYTHON
	@echo "conda-forge's Python was not tested: put micromamba on PATH." >&2
	@$(if $(CI),false,true)
endif

lint-python: $(PYTHON_READY)
	"$(PYTHON_BIN)/ruff" check
	"$(PYTHON_BIN)/ruff" format --check
	cd bindings/python && "$(PYTHON_BIN)/mypy"

dist-python: $(LIBRARY) $(COMMAND) $(NOTICES) $(PYTHON_READY)
	cd bindings/python && ACS_PREBUILT=1 "$(PYTHON_BIN)/hatchling" build -t wheel -d "$(CURDIR)/dist"

bench-python: $(LIBRARY)
	$(WITH_PYTHON_SDK) $(PYTHON) bench/python/bench.py $(PYTHON_BENCH_ARGS)

soak-python: $(LIBRARY)
	$(WITH_PYTHON_SDK) $(PYTHON) bench/python/soak.py $(PYTHON_SOAK_ARGS)
