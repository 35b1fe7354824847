# Every feature combination, and the advisories, which change without a commit.
name: Features and advisories

on:
  push:
    branches: [main]
  pull_request:
    paths: ["**/Cargo.toml", Cargo.lock, deny.toml, "crates/builder/**"]
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  CARGO_INCREMENTAL: "0"

jobs:
  matrix:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix:
        share: [1, 2, 3, 4, 5, 6, 7, 8]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy
      - run: cargo xtask matrix --partition ${{ matrix.share }}/${{ strategy.job-total }}

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo xtask tools cargo-deny >> "$GITHUB_PATH"
      - run: cargo deny --workspace check advisories
