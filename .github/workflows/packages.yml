# Builds every package on each platform, and runs the C and Rust examples against theirs.
name: Packages

on:
  workflow_call:

permissions:
  contents: read

jobs:
  dist:
    name: ${{ matrix.platform }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - {platform: linux-x64, runner: ubuntu-24.04, shell: bash}
          - {platform: linux-arm64, runner: ubuntu-24.04-arm, shell: bash}
          - {platform: darwin-arm64, runner: macos-15, shell: bash}
          - {platform: windows-x64, runner: windows-2025, shell: "msys2 {0}"}
    defaults:
      run:
        shell: ${{ matrix.shell }}
    steps:
      - name: Keep line ends as they are
        shell: bash
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/toolchains
      - run: make dist PYTHON=python CC=gcc
      - name: Check the exports and the glibc ceiling
        if: runner.os == 'Linux'
        run: make test-c
      - name: Check the oldest macOS that the binaries run on
        if: runner.os == 'macOS'
        run: |
          for file in build/libacs.dylib build/acs bindings/node/prebuilds/*/acs.node; do
            test "$(otool -l "$file" | awk '$1 == "minos" { print $2 }')" = "$(cat packaging/macos-version)"
          done
      - name: Run the C example
        run: |
          home=$(mktemp -d)
          tar -xzf dist/libacs-*-${{ matrix.platform }}.tar.gz -C "$home" --strip-components 1
          cd examples/c-host
          gcc main.c -I"$home/include" -L"$home/lib" -lacs -Wl,-rpath,"$home/lib" -o "$home/bin/c-host"
          "$home/bin/c-host" > "$home/output.txt"
          test "$(tr -d '\r' < "$home/output.txt")" = "$(cat expected.txt)"
          "$home/bin/acs" --version
      - name: Run the Rust example against the crate
        if: runner.os != 'Windows'
        run: sh bindings/rust/tests/new_project.sh dist/libacs-*.crate
      - uses: actions/upload-artifact@v5
        with:
          name: ${{ matrix.platform }}
          path: dist/
          if-no-files-found: error
