# For a version tag: an image of each provider for amd64 and arm64, with its SBOM and checksums.
# They are attached to the release. With the variable IMAGE_REPOSITORY and the secrets
# REGISTRY_USER and REGISTRY_PASSWORD, they are pushed too, as VERSION-PROVIDER.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  CARGO_INCREMENTAL: "0"

jobs:
  checks:
    uses: ./.github/workflows/ci.yml

  providers:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: The tag names the version
        run: grep --line-regexp --fixed-strings "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - id: list
        working-directory: providers
        run: echo "names=$(jq -nc '$ARGS.positional' --args -- *)" >> "$GITHUB_OUTPUT"

  image:
    needs: providers
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      matrix:
        provider: ${{ fromJSON(needs.providers.outputs.names) }}
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    env:
      PROVIDER: ${{ matrix.provider }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo xtask audit --features "$PROVIDER"
      - run: cargo xtask image --features "$PROVIDER"
      - run: target/release/bellows simulate
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.provider }}-${{ matrix.runner }}
          path: target/image/
          if-no-files-found: error

  publish:
    needs: [checks, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - working-directory: dist
        run: cat -- *.sha256 > SHA256SUMS && rm -- *.sha256 && sha256sum --check SHA256SUMS
      - if: vars.IMAGE_REPOSITORY != ''
        run: |
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
          cargo xtask tools crane >> "$GITHUB_PATH"
      - if: vars.IMAGE_REPOSITORY != ''
        env:
          REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
          REGISTRY_USER: ${{ secrets.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          crane auth login "${REPOSITORY%%/*}" --username "$REGISTRY_USER" --password-stdin <<< "$REGISTRY_PASSWORD"
          for folder in providers/*; do
            tag="${GITHUB_REF_NAME#v}-${folder#providers/}"
            crane push "dist/bellows-$tag-amd64.tar" "$REPOSITORY:$tag-amd64"
            crane push "dist/bellows-$tag-arm64.tar" "$REPOSITORY:$tag-arm64"
            crane index append --tag "$REPOSITORY:$tag" --manifest "$REPOSITORY:$tag-amd64" --manifest "$REPOSITORY:$tag-arm64"
          done
      - env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md dist/*
