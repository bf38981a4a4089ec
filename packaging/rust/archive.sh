#!/bin/sh
# Writes the static library, libacs.a, into the given folder. Both make and the crate's build.rs run it.
set -eu
mkdir -p "$1"
out=$(cd "$1" && pwd)
cd "$(dirname "$0")/../.."
cc=$(go env CC)

# These are the flags of the shared library, so that the two share their compiled packages.
CGO_ENABLED=1 go build -buildmode=c-archive -buildvcs=false -trimpath -tags netgo,osusergo -ldflags '-s -w' -o "$out/go.a" ./capi

if [ "$(go env GOOS)" = linux ]; then
  # A crate cannot pass --wrap on to the program that uses it, so this partial link applies it.
  # cgo's own symbols are hidden, because every other Go library has them too.
  $cc -r -nostdlib -Wl,--wrap=sigaction -Wl,--whole-archive "$out/go.a" -o "$out/go.o"
  $cc -r -nostdlib -O2 -fPIC packaging/rust/signals.c "$out/go.o" -o "$out/acs.o"
  objcopy --strip-debug --wildcard --keep-global-symbol='acs_*' --keep-global-symbol=sigaction "$out/acs.o"
  rm "$out/go.a"
  ar rcsD "$out/go.a" "$out/acs.o"
fi
mv "$out/go.a" "$out/libacs.a"
rm -f "$out/go.h" "$out/go.o" "$out/acs.o"
