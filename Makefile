# Each part of the project adds its own rules in mk/.

VERSION := $(shell cat VERSION)
PYTHON ?= python3
TOOLS := $(CURDIR)/.tools
NOTICES := build/THIRD_PARTY_NOTICES
# The last release's commit, and where its files are unpacked.
RELEASE := cba2655
RELEASE_TREE := $(TOOLS)/release-$(RELEASE)

ifeq ($(OS),Windows_NT)
LIBRARY := build/acs.dll
else ifeq ($(shell uname -s),Darwin)
LIBRARY := build/libacs.dylib
else
LIBRARY := build/libacs.so
endif

.PHONY: build test lint dist bench clean
.DELETE_ON_ERROR:

build: ## Build the library, the command and the bindings into build/
test: ## Run every test
lint: ## Run the linters and type checkers
dist: ## Write this platform's packages to dist/

clean:
	rm -rf build dist

include $(sort $(wildcard mk/*.mk))

# Many suites and installs leave a core idle, so two run at once. An older make ignores this.
# The tests of limits have deadlines, and wait until they are alone.
ifeq ($(MAKECMDGOALS),test)
MAKEFLAGS += --jobs=2 $(if $(filter output-sync,$(.FEATURES)),--output-sync=target)
unexport MAKEFLAGS
test-limits: | test-c test-dotnet test-go test-node test-proxies test-python-adapters test-python test-released test-rust
endif
