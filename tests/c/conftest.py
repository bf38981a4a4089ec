"""Every test here builds against the C tarball, unpacked outside the checkout."""

import functools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
OPTIONAL_TOOLS = ("c++", "cmake", "pkg-config")


@pytest.fixture(scope="session")
def require():
    """Says that a test was left out for want of a tool. In CI that is a failure."""

    def require(program):
        if program in OPTIONAL_TOOLS and not shutil.which(program):
            report = pytest.fail if os.environ.get("CI") else pytest.skip
            report(f"not tested: {program} is not installed")

    return require


@pytest.fixture(scope="session")
def run(require):
    def run(*command, env=None, **options):
        require(command[0])
        done = subprocess.run(
            command,
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
            **options,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def tarball():
    return Path(os.environ["ACS_C_TARBALL"]).resolve()


@pytest.fixture(scope="session")
def prefix(tarball, tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("unpacked")
    run("tar", "-xzf", tarball, "-C", folder)
    (top,) = folder.iterdir()
    return top


@pytest.fixture(scope="session")
def build(prefix, tmp_path_factory, run):
    @functools.cache
    def build(
        source, compiler="cc", flags=("-fsanitize=address,undefined", "-fno-sanitize-recover")
    ):
        program = tmp_path_factory.mktemp("program") / "program"
        warnings = ["-g", "-Wall", "-Wextra", "-Werror"]
        paths = [f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib"]
        run(
            compiler,
            *warnings,
            *flags,
            HERE / source,
            *paths,
            "-lacs",
            "-ldl",
            "-pthread",
            "-o",
            program,
        )
        return program

    return build
