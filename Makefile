PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test quick lint install

demo: install
	$(BIN)/qbuild demo

# Label Studio is installed first, outside any test's time limit.
# Tests that share a Label Studio stay in one process.
test: install
	$(BIN)/python -m tests.support.studio
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadgroup

quick: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 -m "not slow"

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --yes @biomejs/biome@2.6.12 ci --error-on-warnings annotation quorael_builder

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@
