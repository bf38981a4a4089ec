//! Finds or builds the static library, and links it.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What the library is built from, relative to the root of a checkout.
const SOURCES: &str = "VERSION version.go go.mod go.sum capi core enforce include internal wire packaging/rust";

fn main() {
    let (os, arch) = go_platform();
    let package = PathBuf::from(variable("CARGO_MANIFEST_DIR"));
    println!("cargo::rerun-if-env-changed=LIBACS_ARCHIVE_DIR");
    let folder = match env::var_os("LIBACS_ARCHIVE_DIR") {
        Some(folder) => prebuilt(folder.into()),
        None if package.join("native").exists() => prebuilt(package.join(format!("native/{os}-{arch}"))),
        None => build_with_go(&package.join("../.."), os, arch),
    };
    println!("cargo::rustc-link-search=native={}", folder.display());
    println!("cargo::rustc-link-lib=static=acs");
    if os == "darwin" {
        for library in ["framework=CoreFoundation", "framework=Security", "resolv"] {
            println!("cargo::rustc-link-lib={library}");
        }
    }
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo did not set {name}"))
}

/// With musl or MSVC, a program would link and then crash or hang, since Go's runtime does not start there.
fn go_platform() -> (&'static str, &'static str) {
    match variable("TARGET").as_str() {
        "x86_64-unknown-linux-gnu" => ("linux", "amd64"),
        "aarch64-unknown-linux-gnu" => ("linux", "arm64"),
        "aarch64-apple-darwin" => ("darwin", "arm64"),
        "x86_64-pc-windows-gnu" => ("windows", "amd64"),
        other => panic!("libacs does not support the target {other}; docs/rust.md lists those that it does"),
    }
}

fn prebuilt(folder: PathBuf) -> PathBuf {
    let archive = folder.join("libacs.a");
    assert!(archive.exists(), "{} is missing; run `make dist-rust` on the target's platform", archive.display());
    println!("cargo::rerun-if-changed={}", archive.display());
    folder
}

fn build_with_go(checkout: &Path, os: &str, arch: &str) -> PathBuf {
    for source in SOURCES.split(' ') {
        println!("cargo::rerun-if-changed={}", checkout.join(source).display());
    }
    let folder = PathBuf::from(variable("OUT_DIR"));
    let built = Command::new("sh")
        .args([&checkout.join("packaging/rust/archive.sh"), &folder])
        .envs([("GOOS", os), ("GOARCH", arch), ("GOWORK", "off")])
        .status();
    assert!(
        built.is_ok_and(|status| status.success()),
        "building libacs from a checkout needs sh, Go and a C compiler; the .crate of `make dist-rust` needs no Go"
    );
    folder
}
