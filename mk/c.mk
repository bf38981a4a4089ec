# The C tarball, the tests of the ABI, and lint for C and for the workflows.

# mk/command.mk and mk/link.mk are read after this file, so what they define is
# used only in recipes.
C_PACKAGE := libacs-$(VERSION)-$(shell go env GOOS)-$(subst amd64,x64,$(shell go env GOARCH))
C_STAGE := build/c/$(C_PACKAGE)
C_PACKAGED_LIBRARY = $(if $(SONAME),lib/$(SONAME),bin/$(notdir $(LIBRARY)))
C_FILL = sed -e 's|@VERSION@|$(VERSION)|' -e 's|@LIBRARY@|$(C_PACKAGED_LIBRARY)|'
C_TOOLS := $(TOOLS)/c/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
C_SOURCES := $(wildcard capi/*.c examples/*/*.c tests/c/*.c packaging/glibc/*.c)
C_HEADERS := $(wildcard include/*.h capi/*.h tests/c/*.h)
ACTIONLINT := $(TOOLS)/bin/actionlint

.PHONY: dist-c test-c lint-c lint-workflows
dist: dist-c
test: test-c
lint: lint-c lint-workflows

dist-c: $(LIBRARY) command $(NOTICES)
	rm -rf $(C_STAGE)
	mkdir -p dist $(addprefix $(C_STAGE)/,bin include lib/pkgconfig lib/cmake/libacs share/doc/libacs)
	cp $(COMMAND) $(C_STAGE)/bin/
	cp include/acs.h $(C_STAGE)/include/
	cp LICENSE $(NOTICES) $(C_STAGE)/share/doc/libacs/
	cp $(LIBRARY) $(C_STAGE)/$(C_PACKAGED_LIBRARY)
	$(if $(SONAME),ln -s $(SONAME) $(C_STAGE)/lib/$(notdir $(LIBRARY)),cp $(IMPORT_LIBRARY) $(C_STAGE)/lib/)
	$(C_FILL) packaging/c/libacs.pc.in > $(C_STAGE)/lib/pkgconfig/libacs.pc
	$(C_FILL) packaging/c/libacs-config.cmake.in > $(C_STAGE)/lib/cmake/libacs/libacs-config.cmake
	$(C_FILL) packaging/c/libacs-config-version.cmake.in > $(C_STAGE)/lib/cmake/libacs/libacs-config-version.cmake
	tar -C $(dir $(C_STAGE)) -cf - $(C_PACKAGE) | gzip -n > dist/$(C_PACKAGE).tar.gz

test-c: dist-c $(TOOLS)/c/test-installed
	ACS_C_TARBALL=dist/$(C_PACKAGE).tar.gz $(C_TOOLS)/python -m pytest -q -rs tests/c

# capi includes a header that cgo writes. Its JSON macros are laid out by hand.
lint-c: $(TOOLS)/c/lint-installed
	mkdir -p build/cgo
	cd capi && go tool cgo -objdir ../build/cgo -- -I../include -I. $$(go list -f '{{join .CgoFiles " "}}')
	$(C_TOOLS)/clang-format --dry-run --Werror $(filter-out capi/%,$(C_SOURCES) $(C_HEADERS))
	$(C_TOOLS)/clang-tidy --quiet $(filter-out packaging/%,$(C_SOURCES)) -- -Wall -Wextra -Iinclude -Icapi -isystem build/cgo

lint-workflows: $(ACTIONLINT)
	$(ACTIONLINT) .github/workflows/*.yml

$(TOOLS)/c/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

$(TOOLS)/c/%-installed: tests/c/requirements-%.txt | $(TOOLS)/c/pyvenv.cfg
	$(C_TOOLS)/python -m pip install --quiet --disable-pip-version-check -r $<
	touch $@

$(ACTIONLINT):
	GOBIN=$(@D) go install github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
