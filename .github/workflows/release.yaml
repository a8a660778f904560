# This workflow passes actionlint, but has not been run on GitHub. See docs/releasing.md.
name: Release

on:
  push:
    tags: ['v*']

permissions:
  contents: read

jobs:
  check:
    uses: ./.github/workflows/ci.yaml

  publish:
    needs: check
    runs-on: ubuntu-24.04
    # The arm64 toolkit is compiled under emulation.
    timeout-minutes: 120
    permissions:
      contents: write
      packages: write
      # cosign signs with the workflow's identity, so there is no key to keep.
      id-token: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: azure/setup-helm@v4
      - uses: sigstore/cosign-installer@v3
      - uses: docker/setup-qemu-action@v3
      - id: buildx
        uses: docker/setup-buildx-action@v3
      # helm and cosign read Docker's login.
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - run: npm ci
      - run: scripts/publish "ghcr.io/$GITHUB_REPOSITORY" "$GITHUB_REF_NAME"
        env:
          SOURCE: ${{ github.server_url }}/${{ github.repository }}
          # Every build uses this one builder, and so its cache.
          BUILDX_BUILDER: ${{ steps.buildx.outputs.name }}
      - run: gh release create "$GITHUB_REF_NAME" build/release/* --verify-tag --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
