"""What a host that is already built relies on."""

import re
import sys

import pytest

EXPORTS = {
    "acs_abi_version",
    "acs_call",
    "acs_evaluate",
    "acs_free",
    "acs_runtime_free",
    "acs_runtime_new",
}
GLIBC_CEILING = (2, 28)

elf = pytest.mark.skipif(sys.platform != "linux", reason="reads ELF files")


@pytest.mark.parametrize(
    ("compiler", "language", "standard"),
    [("cc", "c", "c99"), ("cc", "c", "c17"), ("c++", "c++", "c++11"), ("c++", "c++", "c++20")],
)
def test_header_keeps_its_layouts_and_signatures(compiler, language, standard, build, run):
    run(build("frozen.c", compiler, ("-x", language, f"-std={standard}", "-pedantic-errors")))


def test_header_declares_only_the_exports(prefix):
    header = (prefix / "include/acs.h").read_text()
    assert set(re.findall(r"^\w+ \*?(acs_\w+)\(", header, re.MULTILINE)) == EXPORTS


@elf
def test_library_exports_only_the_abi(prefix, run):
    symbols = run("nm", "--dynamic", "--defined-only", prefix / "lib/libacs.so").stdout
    assert {line.split()[-1] for line in symbols.splitlines()} == EXPORTS


@elf
def test_library_needs_no_newer_glibc_than_the_ceiling(prefix, run):
    needs = run("readelf", "--version-info", prefix / "lib/libacs.so").stdout
    versions = set(re.findall(r"Name: (\S+)", needs))
    assert versions
    for version in versions:
        assert re.fullmatch(r"GLIBC_[\d.]+", version)
        assert tuple(map(int, version.removeprefix("GLIBC_").split("."))) <= GLIBC_CEILING


@elf
def test_library_needs_only_glibc_and_is_never_unloaded(prefix, run):
    dynamic = run("readelf", "--dynamic", prefix / "lib/libacs.so").stdout
    needed = set(re.findall(r"Shared library: \[(?!ld-linux)(.+)\]", dynamic))
    assert needed <= {"libc.so.6", "libpthread.so.0", "libdl.so.2", "libresolv.so.2"}
    # Before glibc 2.34, the thread functions are not in libc.
    assert "libpthread.so.0" in needed
    assert "soname: [libacs.so.1]" in dynamic
    assert "NODELETE" in dynamic
    assert not re.search("RPATH|RUNPATH", dynamic)


@elf
def test_command_is_static(prefix, run):
    segments = run("readelf", "--program-headers", prefix / "bin/acs").stdout
    assert "LOAD" in segments
    assert "INTERP" not in segments
