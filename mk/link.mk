# How each system links the library. Only the link step sees these flags, so the
# library and the command share their compiled packages.

ABI_VERSION := $(shell awk '$$2 == "ACS_ABI_VERSION" { print $$3 + 0 }' include/acs.h)

ifeq ($(suffix $(LIBRARY)),.dll)
IMPORT_LIBRARY := build/acs.lib
LIBRARY_LDFLAGS := '-Wl,--out-implib,$(CURDIR)/$(IMPORT_LIBRARY)'
else ifeq ($(suffix $(LIBRARY)),.dylib)
SONAME := libacs.$(ABI_VERSION).dylib
LIBRARY_LDFLAGS := -Wl,-install_name,@rpath/$(SONAME)
else
SONAME := libacs.so.$(ABI_VERSION)
GLIBC_MAP := $(wildcard packaging/glibc/$(firstword $(subst -, ,$(shell $(CC) -dumpmachine))).map)
OLD_LIBPTHREAD := $(if $(GLIBC_MAP),build/glibc/libpthread.so.0)
LIBRARY_LDFLAGS := -Wl,-soname,$(SONAME) '-Wl,--version-script,$(CURDIR)/packaging/exports.map' \
	$(foreach file,$(OLD_LIBPTHREAD),'$(CURDIR)/$(file)')

$(LIBRARY): packaging/exports.map $(OLD_LIBPTHREAD)

build/glibc/libpthread.so.0: packaging/glibc/libpthread.c $(GLIBC_MAP)
	mkdir -p $(@D)
	$(CC) -shared -fPIC -nostdlib -fno-builtin -Wl,-soname,$(@F) -Wl,--version-script,$(GLIBC_MAP) -o $@ $<
endif
