# Playwright drives the Chromium that is on PATH, and downloads no browser.
.PHONY: test-browser

test-browser: .venv/ready
	$(BIN)/uv pip install -q --python .venv -r requirements/browser.txt
	$(BIN)/pytest -q -m browser tests/dashboard
