NODE_DIR := bindings/node
NODE_PLATFORM ?= $(shell node -p 'process.platform + "-" + process.arch' 2>/dev/null)
NODE_PREBUILDS := $(NODE_DIR)/prebuilds/$(NODE_PLATFORM)
NODE_MODULES := $(NODE_DIR)/node_modules/.package-lock.json
NODE_BIN := $(NODE_DIR)/node_modules/.bin
NODE_LINTED := $(NODE_DIR)/src $(NODE_DIR)/test bench/node $(wildcard examples/*.mjs examples/*/main.mjs)
NODE_API := $(NODE_DIR)/node_modules/node-api-headers
NODE_LIBRARY := $(NODE_PREBUILDS)/$(or $(SONAME),$(notdir $(LIBRARY)))
NODE_ADDON := $(NODE_PREBUILDS)/acs.node
NODE_SCRIPTS := $(NODE_DIR)/lib/index.js
NODE_TARBALL := dist/libacs-$(VERSION).tgz
NODE_STAGE := build/node-package
NODE_NEWEST := build/node-newest
NODE_FRAMEWORKS := ai @ai-sdk/openai @anthropic-ai/sdk langchain @langchain/core @langchain/langgraph \
	@langchain/openai @modelcontextprotocol/sdk @openai/agents openai zod
NODE_BENCH_ARGS ?= examples/demo/manifest.yaml bench/python/request.json

ifeq ($(suffix $(LIBRARY)),.dll)
NODE_LDFLAGS := build/node_api.lib $(NODE_LIBRARY)
$(NODE_ADDON): build/node_api.lib
build/node_api.lib: $(NODE_MODULES)
	mkdir -p $(@D)
	dlltool -d $(NODE_API)/def/node_api.def -l $@
else ifeq ($(suffix $(LIBRARY)),.dylib)
NODE_LDFLAGS := -undefined dynamic_lookup -Wl,-rpath,@loader_path $(NODE_LIBRARY)
else
NODE_LDFLAGS := -Wl,--no-as-needed build/node-origin.so $(OLD_LIBPTHREAD) $(or $(OLD_LIBDL),-ldl)
$(NODE_ADDON): build/node-origin.so $(OLD_LIBPTHREAD) $(OLD_LIBDL)

# Linking to this empty stand-in names the library by path. By its soname, a project
# with two versions of the package would get whichever library was loaded first.
build/node-origin.so: include/acs.h
	mkdir -p $(@D)
	$(CC) -shared -nostdlib '-Wl,-soname,$$ORIGIN/$(SONAME)' -o $@ -x c /dev/null
endif

.PHONY: node test-node lint-node format-node dist-node bench-node soak soak-node
.PHONY: test-node-frameworks bench-node-adapters
build: node
test: test-node
test-frameworks: test-node-frameworks
bench: bench-node-adapters
lint: lint-node
dist: dist-node
soak: soak-node

node: $(NODE_ADDON) $(NODE_SCRIPTS)
dist-node: $(NODE_TARBALL)

$(NODE_MODULES): $(NODE_DIR)/package-lock.json
	cd $(NODE_DIR) && npm ci --prefer-offline --ignore-scripts --no-audit --no-fund

$(NODE_LIBRARY): $(LIBRARY)
	mkdir -p $(@D)
	rm -f $@
	cp $(LIBRARY) $@

$(NODE_ADDON): $(wildcard $(NODE_DIR)/addon/*) include/acs.h $(NODE_LIBRARY) $(NODE_MODULES)
	$(CC) -std=gnu11 -O2 -s -shared -fPIC -fvisibility=hidden -Wall -Wextra -Werror \
		-Iinclude -I$(NODE_API)/include -o $@ $(NODE_DIR)/addon/*.c $(NODE_LDFLAGS)

$(NODE_SCRIPTS): $(shell find $(NODE_DIR)/src -name '*.ts') $(NODE_DIR)/tsconfig.json $(NODE_MODULES)
	rm -rf $(@D)
	$(NODE_BIN)/tsc --project $(NODE_DIR)

$(NODE_TARBALL): $(NODE_ADDON) $(NODE_SCRIPTS) $(NODE_DIR)/package.json $(NODE_DIR)/README.md VERSION $(NOTICES)
	rm -rf $(NODE_STAGE)
	mkdir -p $(NODE_STAGE) $(@D)
	cp -R LICENSE $(NOTICES) $(addprefix $(NODE_DIR)/,lib prebuilds package.json README.md) $(NODE_STAGE)
	cd $(NODE_STAGE) && npm pkg set version=$(VERSION) && npm pkg delete devDependencies \
		&& npm pack --silent --pack-destination $(CURDIR)/$(@D)

test-node: node $(NODE_TARBALL) command
	cd $(NODE_DIR) && node --test --test-concurrency=2 --test-reporter=dot test/*.test.mjs

# A copy of what the tests read, so that the pinned modules stay as they are.
test-node-frameworks: node
	rm -rf $(NODE_NEWEST)
	mkdir -p $(NODE_NEWEST)/$(NODE_DIR)
	cp -R examples tests $(NODE_NEWEST)
	cp -R $(addprefix $(NODE_DIR)/,lib prebuilds test package.json) $(NODE_NEWEST)/$(NODE_DIR)
	cd $(NODE_NEWEST)/$(NODE_DIR) && npm pkg delete devDependencies peerDependencies peerDependenciesMeta \
		&& npm install --ignore-scripts --no-audit --no-fund --loglevel=error $(NODE_FRAMEWORKS:=@latest) \
		&& npm ls && node --test --test-concurrency=2 --test-reporter=dot test/adapter-*.test.mjs

# Compiling the scripts is the type check.
lint-node: $(NODE_SCRIPTS) $(TOOLS)/c/lint-installed
	$(C_TOOLS)/clang-format --dry-run --Werror $(NODE_DIR)/addon/*
	$(C_TOOLS)/clang-tidy --quiet $(NODE_DIR)/addon/*.c -- -Wall -Wextra -Iinclude -isystem $(NODE_API)/include
	$(NODE_BIN)/eslint --config $(NODE_DIR)/eslint.config.mjs --max-warnings 0 $(NODE_LINTED)
	$(NODE_BIN)/prettier --print-width 120 --check $(NODE_LINTED)

format-node: $(NODE_MODULES)
	$(NODE_BIN)/prettier --print-width 120 --log-level warn --write $(NODE_LINTED)

bench-node: node
	node bench/node/bench.mjs $(NODE_BENCH_ARGS)

bench-node-adapters: node
	node bench/node/adapters.mjs

soak-node: node
	node --expose-gc bench/node/soak.mjs $(NODE_SOAK_ARGS)
