# .NET: the SDK on PATH if it is version 8, else one that micromamba installs.

DOTNET_PREFIX := $(TOOLS)/dotnet
DOTNET_ON_PATH := $(shell dotnet --list-sdks 2>/dev/null | grep -q '^8\.' && echo yes)
DOTNET_ENV := DOTNET_CLI_TELEMETRY_OPTOUT=1 DOTNET_NOLOGO=1 DOTNET_GENERATE_ASPNET_CERTIFICATE=false \
	DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1

ifdef DOTNET_ON_PATH
DOTNET := $(DOTNET_ENV) dotnet
else ifneq ($(wildcard $(DOTNET_PREFIX)/lib/dotnet/dotnet)$(shell command -v micromamba),)
DOTNET_INSTALLED := $(DOTNET_PREFIX)/lib/dotnet/dotnet
DOTNET := $(DOTNET_ENV) DOTNET_ROOT=$(DOTNET_PREFIX)/lib/dotnet $(DOTNET_INSTALLED)
endif

# global.json, found from the current folder, selects version 8 where a newer SDK is installed too.
# Profiling only slows the short-lived compiler down.
DOTNET_TOOL := cd bindings/dotnet && DOTNET_TieredPGO=0 DOTNET_gcServer=0 $(DOTNET)
DOTNET_FLAGS := --configuration Release --disable-build-servers --verbosity quiet
DOTNET_BIN := build/dotnet/bin
NUPKG := dist/LibAcs.$(VERSION).nupkg

.PHONY: dotnet test-dotnet lint-dotnet dist-dotnet bench-dotnet soak-dotnet
build: dotnet
test: test-dotnet
lint: lint-dotnet
dist: dist-dotnet
soak: soak-dotnet

ifndef DOTNET

dotnet test-dotnet lint-dotnet dist-dotnet bench-dotnet soak-dotnet:
	@echo '.NET was not built or tested: put the .NET 8 SDK or micromamba on PATH.' >&2
	@$(if $(CI),false,true)

else

$(DOTNET_PREFIX)/lib/dotnet/dotnet:
	micromamba create --yes --quiet --prefix $(DOTNET_PREFIX) --channel conda-forge dotnet-sdk=8

dotnet: $(LIBRARY) | $(DOTNET_INSTALLED)
	$(DOTNET_TOOL) build LibAcs.sln $(DOTNET_FLAGS)

# The build runs the analyzers and the formatter's check, with warnings as errors.
lint-dotnet: dotnet

# A release joins each platform's package with packaging/gather_release.py.
dist-dotnet: dotnet $(NOTICES)
	rm -f $(NUPKG)
	$(DOTNET_TOOL) pack src $(DOTNET_FLAGS) --no-build --output ../../dist

# DOTNET_TESTS keeps the tests whose names contain it.
test-dotnet: dist-dotnet command
	$(DOTNET) $(DOTNET_BIN)/LibAcs.Tests/release/LibAcs.Tests.dll $(DOTNET_TESTS)

DOTNET_BENCH := $(DOTNET) $(DOTNET_BIN)/LibAcs.Bench/release/LibAcs.Bench.dll
MANIFEST_FOR_DOTNET := $(or $(MANIFEST),examples/dotnet-email/manifest.yaml)
REQUEST_FOR_DOTNET := $(or $(REQUEST),bench/dotnet/request.json)

BENCH_DOTNET := --binding .NET "env $(DOTNET_BENCH)"
bench: dotnet

bench-dotnet: dotnet
	@$(DOTNET_BENCH) $(MANIFEST_FOR_DOTNET) $(REQUEST_FOR_DOTNET)

soak-dotnet: dotnet
	$(DOTNET_BENCH) --soak $(MANIFEST_FOR_DOTNET) $(REQUEST_FOR_DOTNET) $(or $(SOAK_EVALUATIONS),1000000) $(or $(SOAK_RUNTIMES),10000)

endif
