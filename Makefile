# Each target sets up what it needs in .venv.
PYTHON ?= python3
OUT ?= build
BIN = .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check
BUILD_INPUTS = setup.py pyproject.toml $(wildcard csrc/* hmmseg/_backend/compiled/*.p[xy][dix])
WARNINGS = -std=c11 -O2 -Wall -Wextra -Wpedantic -Wshadow -Werror -ffp-contract=off -fPIC
OBJECTS = $(patsubst csrc/%.c,$(OUT)/%.o,$(wildcard csrc/*.c))

.PHONY: demo test bench lint lib check-c

demo: .venv/built
	$(BIN)/python examples/demo.py

test: .venv/has-test
	$(BIN)/python -m pytest --numprocesses auto

bench: .venv/has-bench
	$(BIN)/python -m bench.run

lint: .venv/has-lint lib
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

lib: $(OUT)/libhmmseg.a

# RUN may name an emulator, as in: make check-c CC=aarch64-linux-gnu-gcc OUT=build/arm RUN=qemu-aarch64
check-c: lib
	$(CC) $(WARNINGS) -static -Icsrc examples/compiled/standalone.c $(OUT)/libhmmseg.a -lm -o $(OUT)/check
	$(RUN) $(OUT)/check

$(OUT)/libhmmseg.a: $(OBJECTS)
	$(AR) rcs $@ $^

$(OUT)/%.o: csrc/%.c $(wildcard csrc/*.h)
	@mkdir -p $(OUT)
	$(CC) $(WARNINGS) -c $< -o $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/built: $(BUILD_INPUTS) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# The package is installed by now, so this fetches only the extra and compiles nothing again.
.venv/has-%: .venv/built
	$(INSTALL) "hmmseg[$*]"
	touch $@
