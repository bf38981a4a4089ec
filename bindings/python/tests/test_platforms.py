"""What make would run on Windows and macOS, with stand-ins for their tools."""

import os
import re
import runpy
import sys

import pytest

from support import ROOT, run

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the stand-ins are shell scripts")


def make(folder, *arguments, **tools):
    for name, script in tools.items():
        (folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / name).chmod(0o755)
    env = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}", "MAKEFLAGS": ""}
    return run(["make", *arguments], cwd=ROOT, env=env)


def test_the_windows_link_gets_a_windows_path(tmp_path):
    cygpath = 'test "$1" = -m && echo "D:/a checkout"'
    commands = make(tmp_path, "-nB", "library", "OS=Windows_NT", cygpath=cygpath)
    assert "'-Wl,--out-implib,D:/a checkout/build/acs.lib'" in commands
    # The linker does not make the folder, and nothing else has yet in a fresh checkout.
    assert commands.index("mkdir -p build\n") < commands.index("go build")


def test_macos_builds_for_the_version_in_the_wheels_tag(tmp_path, monkeypatch):
    # A Python from conda sets the variable for the builds that it starts.
    monkeypatch.setenv("MACOSX_DEPLOYMENT_TARGET", "15.0")
    show = "show: ; @echo $$MACOSX_DEPLOYMENT_TARGET $$CGO_CFLAGS"
    shown = make(tmp_path, "-s", "--eval", show, "show", uname="echo Darwin").split()
    assert shown[-1] == f"-mmacosx-version-min={shown[0]}"

    platform_tag = runpy.run_path(ROOT / "bindings/python/hatch_build.py")["platform_tag"]
    monkeypatch.setattr(sys, "platform", "darwin")
    assert platform_tag(ROOT).startswith(f"macosx_{shown[0].replace('.', '_')}_")

    # A newer Go may need a newer macOS: look it up, and change both.
    go = re.search(r"^go (\d+\.\d+)", (ROOT / "go.mod").read_text(), re.MULTILINE)[1]
    assert (go, shown[0]) == ("1.26", "12.0")
