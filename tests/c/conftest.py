"""Every test here builds against the C tarball, unpacked outside the checkout."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.fixture(scope="session")
def run():
    def run(*command, env=None, **options):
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
