# Comparisons with Microsoft's packages, which are installed as black boxes. None is part of CI.

PEERS := $(TOOLS)/peers
PEER_04 := $(PEERS)/0.4/bin/python
PEER_031 := $(PEERS)/0.3.1/bin/python
RELEASE_PYTHON := $(PEERS)/$(RELEASE)/bin/python
BENCH_ROUNDS ?= 5

.PHONY: differential differential-0.3.1 differential-0.4 bench-annotators bench-sessions bench-streams

$(PEER_04): PEER := agent-control-spec==0.4.0b1
$(PEER_031): PEER := agent-control-specification==0.3.1b1
$(PEER_04) $(PEER_031):
	$(PYTHON) -m venv $(dir $(@D))
	$@ -m pip install --quiet --disable-pip-version-check $(PEER) || { rm -r $(dir $(@D)); false; }

# The older peer starts this program for each decision.
$(PEERS)/opa:
	GOBIN=$(@D) go install github.com/open-policy-agent/opa@$$(go list -m -f '{{.Version}}' github.com/open-policy-agent/opa)

$(RELEASE_PYTHON): $(RELEASE_TREE)/VERSION
	rm -rf $(RELEASE_TREE)/build
	$(MAKE) -C $(RELEASE_TREE) dist-python
	$(PYTHON) -m venv $(dir $(@D))
	$@ -m pip install --quiet --disable-pip-version-check $(RELEASE_TREE)/dist/*.whl || { rm -r $(dir $(@D)); false; }

bench: $(RELEASE_PYTHON) $(PEER_04) $(PEER_031) $(PEERS)/opa dist-python node
	go build -o build/bench/core ./bench/go
	$(PYTHON) -m venv --clear build/bench/env
	build/bench/env/bin/pip install --quiet --disable-pip-version-check "$$(echo dist/libacs-$(VERSION)-*.whl)[agent-hooks]"
	PATH="$(PEERS):$$PATH" $(PYTHON) bench/run.py --rounds $(BENCH_ROUNDS) --folder build/bench \
		--go build/bench/core --python build/bench/env/bin/python --peer-04 $(PEER_04) --peer-031 $(PEER_031) \
		--release $(RELEASE_PYTHON) --binding Node "node bench/node/bench.mjs" $(BENCH_DOTNET) $(BENCH_RUST)

bench: bench-annotators bench-sessions bench-streams
bench-annotators: $(LIBRARY)
	$(WITH_PYTHON_SDK) $(PYTHON) bench/python/annotators.py

bench-sessions: $(LIBRARY) redis
	$(WITH_PYTHON_SDK) $(PYTHON) bench/python/sessions.py $(REDIS_SERVER)

bench-streams: $(LIBRARY)
	$(WITH_PYTHON_SDK) $(PYTHON) bench/python/streams.py

differential: differential-0.3.1 differential-0.4
differential-0.3.1: $(LIBRARY) $(PEER_031)
	$(WITH_PYTHON_SDK) $(PYTHON) tests/differential/run.py 0.3.1 $(PEER_031) $(DIFFERENTIAL_ARGS)

# Our side needs agent-hooks-sdk, which the adapters' environment has.
differential-0.4: $(LIBRARY) $(PEER_04) $(TOOLS)/python-adapters/installed
	$(WITH_PYTHON_SDK) $(TOOLS)/python-adapters/bin/python tests/differential/run.py 0.4 $(PEER_04) $(DIFFERENTIAL_ARGS)
