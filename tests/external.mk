# Tests that need the npm `skills` installer or the local embedding model. Needs Node 18 or later.
.PHONY: test-external

test-external: .venv/ready .tools/skills.ready .venv-semantic/ready
	.venv-semantic/bin/pytest -q -m external

.tools/skills.ready: tests/external.mk
	npm install --prefix .tools --no-audit --no-fund --ignore-scripts --save-exact skills@1.5.18
	touch $@

# An environment of its own, so that `make test` goes on proving that the extra is optional.
.venv-semantic/ready: .venv/ready requirements/semantic.txt
	test -x .venv-semantic/bin/python || $(BIN)/uv venv -q --python $(BIN)/python .venv-semantic
	$(BIN)/uv pip install -q --python .venv-semantic -r requirements/dev.txt -r requirements/semantic.txt -e .
	touch $@
