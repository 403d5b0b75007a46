# Builds and tests everything that a release has. Only a tag such as v0.2.0 publishes it.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
      - run: make test-crate
      - run: make docs
      - uses: actions/upload-pages-artifact@v3
        with:
          path: target/docs

  wheel:
    # Each version of torch takes several gigabytes, more than a standard runner has in all.
    runs-on: ${{ vars.LARGE_RUNNER }}
    strategy:
      matrix:
        arch: [x86_64, aarch64]
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # uv cannot install from a shallow clone.
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install --yes qemu-user
      - run: make wheel ARCH=${{ matrix.arch }}
      - run: make test-wheel ARCH=${{ matrix.arch }}
      - run: make test-source
        if: matrix.arch == 'x86_64'
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.arch }}
          path: dist

  publish:
    needs: [check, wheel]
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: read
      id-token: write
      pages: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - run: make publish TAG="$TAG"
        env:
          TAG: ${{ github.ref_type == 'tag' && github.ref_name || '' }}
          CARGO_REGISTRY_TOKEN: ${{ secrets.CARGO_REGISTRY_TOKEN }}
      - uses: actions/deploy-pages@v4
        if: github.ref_type == 'tag'
