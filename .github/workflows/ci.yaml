# This workflow passes actionlint, but has not been run on GitHub.
name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          # The upgrade test builds the previous release from the history.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
      # The runner's Docker engine conflicts with the containerd package, which the test cluster installs.
      - run: sudo apt-get remove -y containerd.io docker-ce
      # The test cluster needs root.
      - run: sudo -H env "PATH=$PATH" .ci/run
