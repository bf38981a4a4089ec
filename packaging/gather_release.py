"""Usage: gather_release.py PLATFORMS OUT

Gathers the dist/ folder of each platform, given as folders under PLATFORMS. Wheels
and C tarballs have the platform in their names. The npm and NuGet packages and the
crate do not, so each becomes one package with every platform's native files.
"""

import hashlib
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path
from xml.etree import ElementTree

CONTENT_TYPES = "[Content_Types].xml"


def merge_tar(packages: list[Path], merged: Path) -> None:
    written: set[str] = set()
    with tarfile.open(merged, "w:gz") as out:
        for package in packages:
            with tarfile.open(package) as archive:
                for member in archive:
                    if member.name not in written:
                        written.add(member.name)
                        out.addfile(member, archive.extractfile(member))


def merge_nuget(packages: list[Path], merged: Path) -> None:
    with zipfile.ZipFile(merged, "w", zipfile.ZIP_DEFLATED) as out:
        types: dict[tuple[tuple[str, str], ...], ElementTree.Element] = {}
        for package in packages:
            with zipfile.ZipFile(package) as archive:
                root = ElementTree.fromstring(archive.read(CONTENT_TYPES))
                types |= {tuple(entry.items()): entry for entry in root}
                for name in sorted({*archive.namelist()} - {*out.namelist(), CONTENT_TYPES}):
                    if package == packages[0] or name.startswith("runtimes/"):
                        out.writestr(name, archive.read(name))
        # The package lists each file extension in it, and the libraries' differ.
        root[:] = types.values()
        ElementTree.register_namespace("", root.tag[1:].partition("}")[0])
        out.writestr(CONTENT_TYPES, ElementTree.tostring(root, "utf-8", xml_declaration=True))


def gather(platforms: Path, out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    sums = []
    for name in sorted({path.name for path in platforms.glob("*/*")}):
        packages = sorted(platforms.glob(f"*/{name}"))
        if name.endswith((".tgz", ".crate")):
            merge_tar(packages, out / name)
        elif name.endswith(".nupkg"):
            merge_nuget(packages, out / name)
        elif len(packages) == 1:
            shutil.copy(packages[0], out)
        else:
            sys.exit(f"several platforms made {name}, which cannot be merged")
        sums.append(f"{hashlib.sha256((out / name).read_bytes()).hexdigest()}  {name}\n")
    if not sums:
        sys.exit(f"there are no packages under {platforms}")
    (out / "SHA256SUMS").write_text("".join(sums))


if __name__ == "__main__":
    gather(*map(Path, sys.argv[1:]))
