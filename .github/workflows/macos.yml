# Builds transom on Apple silicon, and checks the CPU and Metal back ends there. The runners' GPU is
# virtual, so it can show that the results are right, but not how fast they come.
name: macOS

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: macos-15
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make .venv/.with-cli
      - run: .venv/bin/transom check --device cpu
      - run: .venv/bin/transom check --device mps
