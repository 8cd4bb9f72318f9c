# Triton's Python backend needs one of these. The first that works is used.
PYTHON ?= $(shell for p in python3 python3.12 python3.11 python3.10; do \
	$$p -c 'import sys; sys.exit(not (3, 10) <= sys.version_info[:2] <= (3, 12))' 2>/dev/null \
	&& echo $$p && exit; done; echo python3)
BIN := .venv/bin

.PHONY: demo docs test test-slow test-containers lint test-runtimes

demo: .venv/.installed
	$(BIN)/tritongen render
	$(BIN)/tritongen smoke --launch model_repos/demo --rehearse
	$(BIN)/tritongen smoke --launch model_repos/demo-whisper --rehearse

test: lint
	$(BIN)/pytest --timeout 300 --numprocesses 2 --dist loadgroup

test-slow: .venv/.installed
	$(BIN)/pytest --timeout 1800 -m slow

test-containers: .venv/.installed
	$(BIN)/pytest --timeout 1800 -m containers tests/containers

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The code that runs inside Triton, on the oldest and the newest packages that an image may hold.
OLDEST_PYTHON ?= python3.10
test-runtimes:
	$(OLDEST_PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet pytest av jinja2 'tokenizers==0.19.1' 'numpy<2'
	.venv-oldest/bin/pytest tests/runtime
	$(PYTHON) -m venv .venv-newest
	.venv-newest/bin/pip install --quiet --upgrade pytest av jinja2 tokenizers 'numpy>=2'
	.venv-newest/bin/pytest tests/runtime

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) scripts/install.py .venv dev
	@touch $@

# Writes the generated pages and the JSON schemas again.
docs: .venv/.installed
	$(BIN)/python -m scripts.commands > docs/commands.md
	$(BIN)/python -m tritongen.check.reference > docs/check-rules.md
	$(BIN)/python -m tritongen.render.reference > docs/settings.md
	$(BIN)/python -m scripts.smoke_reference
	$(BIN)/python -m tritongen.formats.schemas schemas
