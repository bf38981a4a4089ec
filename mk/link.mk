# How each system links the library. Only the link step sees these flags, so the
# library and the command share their compiled packages.

ABI_VERSION := $(shell awk '$$2 == "ACS_ABI_VERSION" { print $$3 + 0 }' include/acs.h)

ifeq ($(suffix $(LIBRARY)),.dll)
IMPORT_LIBRARY := build/acs.lib
# Go is not an MSYS2 program, and MSYS2 does not convert a path inside -ldflags for it.
LIBRARY_LDFLAGS := '-Wl,--out-implib,$(shell cygpath -m "$(CURDIR)")/$(IMPORT_LIBRARY)'
else ifeq ($(suffix $(LIBRARY)),.dylib)
SONAME := libacs.$(ABI_VERSION).dylib
LIBRARY_LDFLAGS := -Wl,-install_name,@rpath/$(SONAME)
# Left alone, the compiler builds for the macOS that it runs on. Go's build cache ignores the
# variable, so cgo also gets it as a flag. The wheel's tag comes from the same file.
override MACOSX_DEPLOYMENT_TARGET := $(shell cat packaging/macos-version)
CGO_CFLAGS := $(shell go env CGO_CFLAGS) -mmacosx-version-min=$(MACOSX_DEPLOYMENT_TARGET)
export MACOSX_DEPLOYMENT_TARGET CGO_CFLAGS
$(LIBRARY): packaging/macos-version
else
SONAME := libacs.so.$(ABI_VERSION)
GLIBC_MAP := $(wildcard packaging/glibc/$(firstword $(subst -, ,$(shell $(CC) -dumpmachine))).map)
OLD_LIBPTHREAD := $(if $(GLIBC_MAP),build/glibc/libpthread.so.0)
OLD_LIBDL := $(if $(GLIBC_MAP),build/glibc/libdl.so.2)
LIBRARY_LDFLAGS := -Wl,-soname,$(SONAME) '-Wl,--version-script,$(CURDIR)/packaging/exports.map' \
	$(foreach file,$(OLD_LIBPTHREAD),'$(CURDIR)/$(file)')

$(LIBRARY): packaging/exports.map $(OLD_LIBPTHREAD)

build/glibc/libpthread.so.0: packaging/glibc/libpthread.c
build/glibc/libdl.so.2: packaging/glibc/libdl.c
build/glibc/libpthread.so.0 build/glibc/libdl.so.2: $(GLIBC_MAP)
	mkdir -p $(@D)
	$(CC) -shared -fPIC -nostdlib -fno-builtin -Wl,-soname,$(@F) -Wl,--version-script,$(GLIBC_MAP) -o $@ $(filter %.c,$^)
endif
