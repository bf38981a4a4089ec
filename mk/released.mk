# What was written against the last release, run on this checkout. It needs the git history.

.PHONY: test-released
test: test-released

$(RELEASE_TREE)/VERSION:
	mkdir -p $(@D)
	git archive --output $(@D).tar $(RELEASE)
	tar -x -m -f $(@D).tar -C $(@D)

# The release's tests find the library and the command in their own tree. The one that is left
# out expects the command to have the release's version.
test-released: $(RELEASE_TREE)/VERSION $(LIBRARY) $(COMMAND) $(NOTICES) $(PYTHON_READY)
	mkdir -p $(RELEASE_TREE)/build
	cp $(LIBRARY) $(COMMAND) $(NOTICES) $(RELEASE_TREE)/build
	cd $(RELEASE_TREE)/bindings/python && ACS_LIBRARY="$(CURDIR)/$(LIBRARY)" PYTHONPATH="$$PWD/src" \
		"$(PYTHON_BIN)/python" -m pytest -q -k "not test_the_wheel_works_alone" $(PYTEST_ARGS)
