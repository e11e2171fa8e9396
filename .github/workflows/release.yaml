# Builds the wheels and archives for a tag that `hubrun flow release` has pushed. It publishes nothing.
name: release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:
permissions:
  contents: read
jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: packaging/build
      - name: Try the wheel
        working-directory: ${{ runner.temp }}
        run: |
          python3 -m venv venv
          venv/bin/pip install --no-index "$GITHUB_WORKSPACE"/dist/*.whl
          venv/bin/hubrun init shop
          venv/bin/hubrun --hub shop test
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/
          if-no-files-found: error
