# Every target first makes .venv and installs into it, if that is not done yet.
BIN := .venv/bin
INSTALLED := .venv/.installed
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

.PHONY: demo install test lint benchmarks

demo: $(INSTALLED)
	$(BIN)/bayesmil demo

install: $(INSTALLED)

# Options go in ARGS: make test ARGS="-k metrics". ARGS="-m slow" runs the tests that are left out.
test: $(INSTALLED)
	$(ONE_THREAD) $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# make benchmarks ARGS="mirvm --fresh --jobs 2"
benchmarks: $(INSTALLED)
	$(ONE_THREAD) $(BIN)/python -m benchmarks $(ARGS)

$(INSTALLED): pyproject.toml constraints.txt scripts/install.sh
	sh scripts/install.sh
	@touch $@
