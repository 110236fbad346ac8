# Each target sets up what it needs in .venv.
PYTHON ?= python3
BIN = .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check
BUILD_INPUTS = setup.py pyproject.toml $(wildcard csrc/* hmmseg/_backend/compiled/*.p[xy][dix])
WARNINGS = -std=c11 -O2 -Wall -Wextra -Wpedantic -Wshadow -Werror

.PHONY: demo test bench lint

demo: .venv/built
	$(BIN)/python examples/demo.py

test: .venv/has-test
	$(BIN)/python -m pytest --numprocesses auto

bench: .venv/has-bench
	$(BIN)/python -m bench.run

lint: .venv/has-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	for file in csrc/*.c; do $(CC) $(WARNINGS) -c $$file -o /dev/null || exit 1; done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/built: $(BUILD_INPUTS) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# The package is installed by now, so this fetches only the extra and compiles nothing again.
.venv/has-%: .venv/built
	$(INSTALL) "hmmseg[$*]"
	touch $@
