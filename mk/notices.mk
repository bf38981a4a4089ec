# The library and the command hold their dependencies, so every package carries their licences.

.PHONY: notices
notices: $(NOTICES)

$(NOTICES): go.mod go.sum
	mkdir -p $(@D)
	{ echo "go $$(go env GOVERSION) $$(go env GOROOT)"; \
	  go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Version}} {{.Dir}}{{end}}{{end}}' ./capi ./cmd/acs | sort -u; } \
	| sh packaging/notices.sh > $@
