# The tests and benchmarks start their own servers, from REDIS_SERVER and PATTERN_MODULE.
ROOT := ../..
VENV := $(ROOT)/target/python
BIN := $(VENV)/bin

.PHONY: lint test bench

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: $(VENV)/installed
	$(BIN)/pytest --quiet $(ARGS)

bench: $(VENV)/installed
	@PYTHONPATH=src:tests $(BIN)/python bench.py

$(VENV)/installed: requirements-dev.txt
	@$(ROOT)/scripts/need venv
	@python3 -m venv $(VENV)
	@$(BIN)/pip install --quiet --disable-pip-version-check -r $<
	@touch $@
