COMMAND := build/acs$(if $(filter Windows_NT,$(OS)),.exe)

.PHONY: command
build: command

command: $(COMMAND)

# Without cgo the binary is static, so it also runs on musl and in an empty image.
$(COMMAND): VERSION version.go go.mod go.sum $(shell find cmd core enforce internal wire -type f ! -name '*_test.go' ! -path '*/testdata/*' 2>/dev/null)
	CGO_ENABLED=0 go build -trimpath -buildmode=exe -ldflags '-s -w' -o $@ ./cmd/acs
