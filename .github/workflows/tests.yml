name: tests
on: [push, pull_request]
permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    container: python:3.11-bookworm
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run

  matrix:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.10", "3.13"]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: python -m pip install -e ".[dev]"
      - name: Check what the guard assumes of this system
        run: python -m pytest -n 2 -m "slow or not slow" tests/guard/test_this_system.py tests/guard/test_doctor.py
      - run: python -m pytest
        if: ${{ !cancelled() }}

  lowest-versions:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.10"
      - run: python -m pip install -e ".[dev]" websocket-client==1.8.0 requests==2.33.0 urllib3==2.2.0
      - run: python -m pytest tests/sdk
