name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95.0"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      # The test bed's hosts and kubelets need root. The runner comes with conda.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run

  macos:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
      - run: cargo xtask macos

  dist:
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
          # cargo cannot install from a shallow clone.
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: sudo apt-get update && sudo apt-get install --yes busybox ca-certificates nftables crossbuild-essential-arm64 qemu-user
      - run: cargo xtask dist --arch x86_64,aarch64
      - name: Check that the tag names this version
        run: test "$(target/dist/moorline version)" = "moorline ${GITHUB_REF_NAME#v}"
      - name: Install and use these very files
        run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" "MOORLINE_DIST=$PWD/dist" cargo xtask test artefacts --include-ignored
      - name: Install from the repository, and run that outside the checkout
        run: |
          cargo install --locked --git "file://$PWD" --root "$RUNNER_TEMP/installed" moorline
          cd "$RUNNER_TEMP" && installed/bin/moorline manifests --only crds
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  release:
    needs: [test, macos, dist]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist/
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
