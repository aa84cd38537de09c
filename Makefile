# Each target does its own set-up, given Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
UV := uv==0.14.0

.PHONY: demo test test-kill lint soak pins

demo: .venv/ready
	$(BIN)/ackline demo

test: .venv/ready
	$(BIN)/pytest -q -n auto --maxprocesses 4

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-kill: .venv/ready
	$(BIN)/pytest -q -m kill --timeout 600

soak: .venv/ready
	$(BIN)/pytest -q -n auto -m soak --timeout 0

pins: .venv/ready
	$(BIN)/uv pip compile -q pyproject.toml --extra local --group dev --universal --python-version 3.11 \
		--no-header --no-annotate -o requirements/dev.txt
	cp requirements/dev.txt requirements/lambda.txt
	$(MAKE) bundle bench-pins

.venv/ready: pyproject.toml requirements/dev.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Ackline needs Python 3.11 or later")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q $(UV)
	$(BIN)/uv pip install -q --python .venv --compile-bytecode -r requirements/dev.txt -e .
	touch $@

-include bench/bench.mk infra/deploy.mk tests/dashboard/browser.mk tests/external.mk
