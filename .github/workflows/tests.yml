name: tests
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: python -m pip install --editable ".[test,lint]"
      - run: ruff format --check .
      - run: ruff check .
      - run: mypy --strict pytest_maremark
      - run: lint-imports --no-cache
  tests:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --editable ".[test]"
      - name: Run all tests, but those whose server or browser is missing
        if: runner.os == 'Linux'
        run: pytest -n auto
      - name: Run the tests that need nothing of Linux
        if: runner.os != 'Linux'
        # On Windows, the tests' projects then lie on another drive than the usual temporary folder.
        run: pytest -n auto "--basetemp=${{ runner.temp }}/tests" "@tests/portable.txt"
