# The peers live in an environment of their own, on Lambda's version of Python. uv finds that, or fetches it.
BENCH := .tools/bench

.PHONY: bench bench-pins

bench: $(BENCH)/ready .venv-semantic/model
	UV=$(CURDIR)/$(BIN)/uv $(BENCH)/bin/python -m bench $(ARGS)

bench-pins: .venv/ready
	$(BIN)/uv pip compile -q pyproject.toml requirements/bench.in --extra local \
		--python-version 3.13 --no-header --no-annotate -o requirements/bench.txt

# Rows run offline, so the one that searches by meaning needs its model fetched first. Without it, that row says so.
.venv-semantic/model: .venv-semantic/ready
	-.venv-semantic/bin/python -c 'import asyncio; from ackline.adapters.search.minilm import MiniLM; \
		asyncio.run(MiniLM().embed(["fetch"]))' && touch $@

$(BENCH)/ready: pyproject.toml requirements/bench.txt | .venv/ready
	PYENV_VERSION=3.13 $(BIN)/uv venv -q --allow-existing --python 3.13 $(BENCH)
	$(BIN)/uv pip install -q --python $(BENCH) --compile-bytecode -r requirements/bench.txt -e .
	touch $@
