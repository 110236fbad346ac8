# Each target sets up what it needs in .venv.
PYTHON ?= python3
OUT ?= build
BIN = .venv/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check
BUILD_INPUTS = setup.py pyproject.toml $(wildcard csrc/* hmmseg/_backend/compiled/*.p[xy][dix])
WARNINGS = -std=c11 -O2 -Wall -Wextra -Wpedantic -Wshadow -Werror -ffp-contract=off -fPIC
OBJECTS = $(patsubst csrc/%.c,$(OUT)/%.o,$(wildcard csrc/*.c))
KERNELS = hmmseg/_backend/compiled/kernels
SANITIZER ?= address
SANITIZED = $(OUT)/$(SANITIZER)
SANITIZED_TESTS ?= tests/test_differential.py tests/test_kernels.py

.PHONY: demo test bench docs lint lib check-c sanitize

demo: .venv/built
	$(BIN)/python examples/demo.py

test: .venv/has-test
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses auto

bench: .venv/has-bench
	$(BIN)/python -m bench.run

docs: .venv/has-docs
	$(BIN)/sphinx-build -q -W -c docs . $(OUT)/manual

lint: .venv/has-lint lib
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

lib: $(OUT)/libhmmseg.a

# RUN may name an emulator, as in: make check-c CC=aarch64-linux-gnu-gcc OUT=build/arm RUN=qemu-aarch64
check-c: lib
	$(CC) $(WARNINGS) -static -Icsrc examples/compiled/standalone.c $(OUT)/libhmmseg.a -lm -o $(OUT)/check
	$(RUN) $(OUT)/check

# Runs the kernels' tests on a copy of the package. Needs GCC. SANITIZER may also be "thread".
sanitize: .venv/has-test
	rm -rf $(SANITIZED) && mkdir -p $(SANITIZED) && cp -r hmmseg $(SANITIZED)
	rm -f $(SANITIZED)/$(KERNELS).*so
	$(BIN)/cython -I. $(KERNELS).pyx -o $(SANITIZED)/kernels.c
	gcc -std=c11 -Og -g -ffp-contract=off -fsanitize=$(SANITIZER),undefined,float-cast-overflow \
		-fno-sanitize-recover=all -DHMMSEG_QUICK_BUILD -shared -fPIC -Icsrc \
		-I"$$($(BIN)/python -c "import sysconfig; print(sysconfig.get_path('include'))")" \
		$(SANITIZED)/kernels.c csrc/*.c -o $(SANITIZED)/$(KERNELS).so
	LD_PRELOAD="$$(gcc -print-file-name=lib$(if $(filter thread,$(SANITIZER)),t,a)san.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONPATH=$(SANITIZED) \
		HMMSEG_BACKEND=compiled OPENBLAS_NUM_THREADS=1 \
		$(BIN)/python -P -m pytest --capture=sys $(SANITIZED_TESTS)

$(OUT)/libhmmseg.a: $(OBJECTS)
	$(AR) rcs $@ $^

$(OUT)/%.o: csrc/%.c $(wildcard csrc/*.h)
	@mkdir -p $(OUT)
	$(CC) $(CPPFLAGS) $(WARNINGS) -c $< -o $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/built: $(BUILD_INPUTS) | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

# The package is installed by now, so this fetches only the extra and compiles nothing again.
.venv/has-%: .venv/built
	$(INSTALL) "hmmseg[$*]"
	touch $@
