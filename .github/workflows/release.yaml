# Attaches the image and the packages, for amd64 and arm64, and the chart to a draft release. It pushes to no registry.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  arm64:
    runs-on: ubuntu-24.04-arm
    container: rust:1.95-bookworm
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: scripts/package arm64
      - run: cp target/dist/sickbay target/dist/sickbay-agent target/dist/sickbay-controller arm64
      - uses: actions/upload-artifact@v4
        with:
          name: arm64
          path: arm64

  build:
    needs: arm64
    runs-on: ubuntu-latest
    # Debian 12, so that the programs need no newer glibc than the image's base has. buildah needs the privilege.
    container:
      image: rust:1.95-bookworm
      options: --privileged
    env:
      BUILDAH_ISOLATION: chroot
      STORAGE_DRIVER: vfs
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: azure/setup-helm@v4
        with:
          version: v4.2.0
      - run: apt-get update && apt-get install --yes --no-install-recommends buildah
      - uses: actions/download-artifact@v4
        with:
          name: arm64
          path: arm64
      # First, so that the checksums cover it.
      - run: install -D -m 644 -t dist arm64/*.deb
      - run: scripts/release dist --with arm64
      - name: Check that the tag is the version
        run: test -e "dist/sickbay-${GITHUB_REF_NAME#v}.tgz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  draft:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag ./*
        env:
          GH_TOKEN: ${{ github.token }}
