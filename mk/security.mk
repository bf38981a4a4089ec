FUZZ_TIME ?= 30s
FUZZ_TARGETS ?= ^Fuzz

.PHONY: test-limits bench-limits bench-growth fuzz
test: test-limits
bench: bench-growth

# These run without the race detector. The command's flags let them share its compiled packages.
LIMITS_TEST := CGO_ENABLED=0 go test -trimpath -vet=off ./tests/limits

test-limits:
	$(LIMITS_TEST)

bench-limits:
	$(LIMITS_TEST) -run '^$$' -bench WideObject

bench-growth:
	$(LIMITS_TEST) -run '^$$' -bench Growth -benchtime 1x -timeout 1h

# Left alone, Go spends up to a minute of the run shrinking each new input.
fuzz: ## Run each Go fuzz target that matches FUZZ_TARGETS for FUZZ_TIME
	@git grep --untracked -oE '^func Fuzz[A-Za-z0-9_]*' -- '*_test.go' | sed 's/:func / /' | { \
	failed=; while read -r file target; do \
		echo "$$target" | grep -qE '$(FUZZ_TARGETS)' || continue; \
		echo "$$target in $$file"; \
		go test -vet=off "./$$(dirname "$$file")" -run '^$$' -fuzz "^$$target\$$" \
			-fuzztime $(FUZZ_TIME) -fuzzminimizetime 100x </dev/null || failed="$$failed $$target"; \
	done; [ -z "$$failed" ] || { echo "Failed:$$failed"; exit 1; }; }
