# Rust: the cargo on PATH, else one that micromamba installs.

RUST_PREFIX := $(TOOLS)/rust

ifneq ($(shell command -v cargo),)
RUST_TOOLS := env
else ifneq ($(wildcard $(RUST_PREFIX)/bin/cargo)$(shell command -v micromamba),)
CARGO_INSTALLED := $(RUST_PREFIX)/bin/cargo
RUST_TOOLS := env PATH="$(RUST_PREFIX)/bin:$$PATH"
endif

RUST_ARCHIVE := build/rust/native/libacs.a
RUST_TARGET_DIR := $(CURDIR)/build/rust/target
RUST_STAGE := build/rust/package
RUST_BENCH := $(RUST_TARGET_DIR)/release/examples/bench
CRATE := dist/libacs-$(VERSION).crate

# Every profile links the one archive, so build.rs does not run Go for each of them.
RUST_ENV := $(RUST_TOOLS) CARGO_TARGET_DIR="$(RUST_TARGET_DIR)" CARGO_PROFILE_DEV_DEBUG=false
CARGO := cd bindings/rust && $(RUST_ENV) LIBACS_ARCHIVE_DIR="$(CURDIR)/$(dir $(RUST_ARCHIVE))" cargo
C_SOURCES += packaging/rust/signals.c

.PHONY: test-rust test-rust-git lint-rust dist-rust bench-rust rust-bench-program
test: test-rust
lint: lint-rust
dist: dist-rust
bench: rust-bench-program

ifndef RUST_TOOLS

test-rust test-rust-git lint-rust dist-rust bench-rust rust-bench-program:
	@echo 'Rust was not built or tested: put cargo or micromamba on PATH.' >&2
	@$(if $(CI),false,true)

else

$(RUST_PREFIX)/bin/cargo:
	micromamba create --yes --quiet --prefix $(RUST_PREFIX) --override-channels --channel conda-forge rust

$(RUST_ARCHIVE): $(GO_SOURCES) $(wildcard packaging/rust/*)
	sh packaging/rust/archive.sh $(@D)

# RUST_TESTS keeps the tests whose names contain it.
test-rust: dist-rust
	$(CARGO) test --locked --quiet --tests -- $(RUST_TESTS)
	$(RUST_ENV) sh bindings/rust/tests/new_project.sh $(CRATE)

# Builds the last commit as a user of its git URL does, with Go.
test-rust-git: | $(CARGO_INSTALLED)
	$(RUST_ENV) sh bindings/rust/tests/new_project.sh git

lint-rust: $(RUST_ARCHIVE) | $(CARGO_INSTALLED)
	$(CARGO) fmt --check
	$(CARGO) clippy --locked --quiet --all-targets -- --deny warnings

# A release joins each platform's package with packaging/gather_release.py.
dist-rust: RUST_NATIVE = $(RUST_STAGE)/native/$(shell go env GOOS)-$(shell go env GOARCH)
dist-rust: $(RUST_ARCHIVE) $(NOTICES) | $(CARGO_INSTALLED)
	rm -rf $(RUST_STAGE) $(CRATE)
	mkdir -p dist $(RUST_NATIVE)
	cp -R $(addprefix bindings/rust/,Cargo.toml Cargo.lock build.rs src) LICENSE $(NOTICES) $(RUST_STAGE)/
	cp $(RUST_ARCHIVE) $(RUST_NATIVE)/
	cd $(RUST_STAGE) && $(RUST_TOOLS) cargo package --quiet --no-verify --allow-dirty --target-dir target
	cp $(RUST_STAGE)/target/package/$(notdir $(CRATE)) $(CRATE)

rust-bench-program: $(RUST_ARCHIVE) | $(CARGO_INSTALLED)
	$(CARGO) build --locked --quiet --release --example bench

BENCH_RUST := --binding Rust "$(RUST_BENCH)"

bench-rust: rust-bench-program
	@$(RUST_BENCH) $(or $(MANIFEST),examples/rust-email/manifest.yaml) $(or $(REQUEST),bench/rust/request.json)

endif
