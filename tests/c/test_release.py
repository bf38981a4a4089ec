"""The release workflow's merging of each platform's packages."""

import io
import sys
import tarfile
import zipfile
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "packaging/gather_release.py"


def make_dist(folder, extension):
    folder.mkdir(parents=True)
    (folder / f"libacs-1-{folder.name}.tar.gz").write_bytes(b"")
    with tarfile.open(folder / "libacs-1.tgz", "w:gz") as npm:
        for name in ("package/package.json", f"package/prebuilds/{folder.name}/acs.node"):
            npm.addfile(tarfile.TarInfo(name), io.BytesIO())
    with tarfile.open(folder / "libacs-1.crate", "w:gz") as crate:
        for name in ("Cargo.toml", f"native/{folder.name}/libacs.a"):
            crate.addfile(tarfile.TarInfo(name), io.BytesIO())
    with zipfile.ZipFile(folder / "LibAcs.1.nupkg", "w") as nuget:
        types = f'<Default Extension="xml"/><Default Extension="{extension}"/>'
        nuget.writestr("[Content_Types].xml", f'<Types xmlns="urn:types">{types}</Types>')
        nuget.writestr(f"package/{folder.name}.psmdcp", "")
        nuget.writestr(f"runtimes/{folder.name}/native/libacs.{extension}", folder.name)


def test_packages_of_one_name_are_merged(run, tmp_path):
    make_dist(tmp_path / "in/linux", "so")
    make_dist(tmp_path / "in/osx", "dylib")
    out = tmp_path / "out"
    run(sys.executable, SCRIPT, tmp_path / "in", out)

    assert (out / "SHA256SUMS").read_text().split()[1::2] == [
        "LibAcs.1.nupkg",
        "libacs-1-linux.tar.gz",
        "libacs-1-osx.tar.gz",
        "libacs-1.crate",
        "libacs-1.tgz",
    ]
    with tarfile.open(out / "libacs-1.tgz") as npm:
        assert npm.getnames() == [
            "package/package.json",
            "package/prebuilds/linux/acs.node",
            "package/prebuilds/osx/acs.node",
        ]
    with tarfile.open(out / "libacs-1.crate") as crate:
        assert crate.getnames() == ["Cargo.toml", "native/linux/libacs.a", "native/osx/libacs.a"]
    with zipfile.ZipFile(out / "LibAcs.1.nupkg") as nuget:
        assert nuget.read("runtimes/linux/native/libacs.so") == b"linux"
        assert nuget.read("runtimes/osx/native/libacs.dylib") == b"osx"
        assert "package/osx.psmdcp" not in nuget.namelist()
        assert nuget.read("[Content_Types].xml").count(b"<Default ") == 3
