"""Puts the library and the `acs` command into the wheel, and tags it for this platform."""

import os
import platform
import subprocess
import sys
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LIBRARY = {"win32": "acs.dll", "darwin": "libacs.dylib"}.get(sys.platform, "libacs.so")
SPEEDUPS = f"agent_control_specification/libacs-python{Path(LIBRARY).suffix}"
COMMAND = "acs.exe" if sys.platform == "win32" else "acs"


class NativeFilesHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        checkout = Path(self.root).resolve().parents[1]
        if not (checkout / "go.mod").is_file():
            raise RuntimeError("build from a whole checkout of libacs, which has the Go sources")
        build_data["extra_metadata"][str(checkout / "LICENSE")] = "LICENSE"
        # For hosts that cannot load the library, such as musl's, and ask `acs serve` instead.
        if os.environ.get("ACS_NO_LIBRARY") == "1":
            return
        # The Makefile sets this, having built both already.
        if not os.environ.get("ACS_PREBUILT"):
            subprocess.run(["make", "library", "command", "notices"], cwd=checkout, check=True)
        built = checkout / "build"
        build_data["force_include"] |= {
            str(built / LIBRARY): f"agent_control_specification/{LIBRARY}",
            str(Path(self.root, "src", SPEEDUPS)): SPEEDUPS,
        }
        build_data["shared_scripts"][str(built / COMMAND)] = COMMAND
        build_data["extra_metadata"][str(built / "THIRD_PARTY_NOTICES")] = "THIRD_PARTY_NOTICES"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform_tag(checkout)}"


def platform_tag(checkout: Path) -> str:
    machine = platform.machine()
    if sys.platform == "darwin":
        oldest = (checkout / "packaging/macos-version").read_text().strip()
        return f"macosx_{oldest.replace('.', '_')}_{machine}"
    # Only with its map of symbol versions is the library linked for an older glibc.
    if platform.libc_ver()[0] == "glibc" and (checkout / f"packaging/glibc/{machine}.map").exists():
        return f"manylinux_2_28_{machine}"
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")
