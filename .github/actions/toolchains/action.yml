name: Toolchains
description: Install what make needs. On Windows, later steps must use the shell "msys2 {0}".

runs:
  using: composite
  steps:
    - uses: actions/setup-go@v6
      with:
        go-version: "1.26"
        check-latest: true
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
    - uses: actions/setup-node@v6
      with:
        node-version: "20"
    - uses: actions/setup-dotnet@v5
      with:
        dotnet-version: "8.0.x"
    - run: rustup toolchain install 1.95.0 --profile minimal --component clippy,rustfmt --no-self-update && rustup default 1.95.0
      shell: bash
    - if: runner.os == 'Windows'
      uses: msys2/setup-msys2@v2
      with:
        msystem: UCRT64
        path-type: inherit
        install: make tar gzip mingw-w64-ucrt-x86_64-gcc
