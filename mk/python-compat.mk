# The wrappers of docs/reference/python-compatibility.md against the newest frameworks that install.
# Their requirements conflict, so each group has an environment. Delete one to update it.

COMPAT_TESTS := bindings/python/tests/compat
COMPAT_GROUPS := agents litellm semantic-kernel
COMPAT_TARGETS := $(COMPAT_GROUPS:%=test-python-compat-%)
COMPAT_FILES_agents := test_autogen.py test_crewai.py test_foundry.py
COMPAT_FILES_litellm := test_litellm_guardrail.py test_litellm_middleware.py
COMPAT_FILES_semantic-kernel := test_semantic_kernel.py
COMPAT_PYTHON = $(TOOLS)/python-compat-$*/$(if $(filter Windows_NT,$(OS)),Scripts,bin)/python

.PHONY: test-frameworks test-python-compat $(COMPAT_TARGETS)
test-frameworks: test-python-compat
test-python-compat: $(COMPAT_TARGETS)

$(COMPAT_TARGETS): test-python-compat-%: $(LIBRARY) $(TOOLS)/python-compat-%/installed
	cd bindings/python && $(WITH_PYTHON_SDK) "$(COMPAT_PYTHON)" -m pytest -q \
		$(addprefix tests/compat/,$(COMPAT_FILES_$*)) $(PYTEST_ARGS)

$(TOOLS)/python-compat-%/installed: $(COMPAT_TESTS)/requirements-%.txt
	$(PYTHON) -m venv "$(@D)"
	"$(COMPAT_PYTHON)" -m pip install --quiet --disable-pip-version-check --no-compile --upgrade -r $<
	touch $@
