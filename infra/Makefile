# The Lambda bundle. Run from the top of the project: `make -f infra/Makefile bundle`.
PYTHON ?= python3
# Only make's command line overrides these: a stray ARCH in the environment must not change what is deployed.
OUT := build/bundle
ARCH := arm64
RUNTIME := 3.13

UV := .tools/uv/bin/uv
ACKLINE := $(or $(lastword $(sort $(wildcard vendor/ackline-*.whl))),handler)
# uv finds Lambda's version of Python, in pyenv too, or else fetches it.
BUILD := PYTHONPATH=$(ACKLINE) PYENV_VERSION=$(RUNTIME) $(UV) run --quiet --no-project --python $(RUNTIME) \
	python -m ackline.deploy --arch $(ARCH)

.PHONY: bundle build-Consumer build-Backstop terraform-data

bundle: $(UV)
	@$(BUILD) "$(OUT)"

# What `sam build` calls.
build-Consumer build-Backstop: $(UV)
	@$(BUILD) "$$ARTIFACTS_DIR"

# What Terraform's external data source calls. It takes nothing but JSON on standard output.
terraform-data: $(UV)
	@$(BUILD) "$(OUT)" >&2
	@echo '{"path": "$(OUT)"}'

$(UV):
	@$(PYTHON) -m venv .tools/uv >&2
	@.tools/uv/bin/pip install -q uv==0.14.0 >&2
