"""The tarball, used as docs/c.md says."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/c-host"
EXPECTED = (EXAMPLE / "expected.txt").read_text()
VERSION = (ROOT / "VERSION").read_text().strip()


def documented(heading):
    page = (ROOT / "docs/c.md").read_text()
    return re.search(rf"^#+ {heading}\n.*?```sh\n(.*?)```", page, re.MULTILINE | re.DOTALL)[1]


@pytest.mark.parametrize("tool", ["pkg-config", "CMake"])
def test_example_builds_as_documented(tool, prefix, require, run, tmp_path):
    require(tool.lower())
    project = shutil.copytree(EXAMPLE, tmp_path / "project")
    done = run("sh", "-ec", documented(f"With {tool}"), cwd=project, env={"ACS_HOME": str(prefix)})
    assert done.stdout.endswith(EXPECTED)


def test_the_manuals_sample_prints_what_it_says(build, run, tmp_path):
    sample = re.search(r"```c\n(.*?)```", (ROOT / "docs/c.md").read_text(), re.DOTALL)[1]
    source = tmp_path / "main.c"
    source.write_text(sample)
    assert run(build(source), cwd=ROOT).stdout == re.search(r"// prints (.*\n)", sample)[1]


def test_example_is_clean_under_the_sanitizers(build, run):
    done = run(build(EXAMPLE / "main.c"), cwd=EXAMPLE)
    assert (done.stdout, done.stderr) == (EXPECTED, "")


def test_every_part_has_one_version(tarball, prefix, run):
    assert tarball.name == f"{prefix.name}.tar.gz"
    assert prefix.name.startswith(f"libacs-{VERSION}-")
    assert run(prefix / "bin/acs", "--version").stdout.split()[-1] == VERSION
    found = run(
        "pkg-config", "--modversion", "libacs", env={"PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig"}
    )
    assert found.stdout.strip() == VERSION


@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        (f"{VERSION} EXACT", 1),
        ("0.0.1", 1),
        ("999", 0),
        (f"0.0.1...{VERSION}", 1),
        (f"0.0.1...<{VERSION}", 0),
    ],
)
def test_cmake_checks_the_version(wanted, found, prefix, run, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.19)\nproject(probe NONE)\n"
        f'find_package(libacs {wanted} QUIET)\nmessage("found ${{libacs_FOUND}}")\n'
    )
    done = run("cmake", "-S", tmp_path, "-B", tmp_path / "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    assert f"found {found}" in done.stderr
