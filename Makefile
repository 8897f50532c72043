VENV := target/venv
# Tracked files and new ones alike, so that nothing escapes the linters.
SOURCES = git ls-files --cached --others --exclude-standard
PYTHON_FILES = $(shell $(SOURCES) '*.py')
SHELL_FILES = .ci/run .ci/install deploy/check deploy/tools $(shell $(SOURCES) '*.sh')
# Black-box tests mostly wait on servers, so more of them fit than there are cores.
TEST_THREADS ?= 6

.PHONY: demo test lint test-tools

demo:
	@.ci/install demo
	cargo run --locked -- demo

test: lint
	cargo test --locked -- --test-threads=$(TEST_THREADS)
	deploy/check

lint: $(VENV)/installed
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	shellcheck $(SHELL_FILES)
	$(if $(PYTHON_FILES),$(VENV)/bin/ruff check --config .ci/ruff.toml $(PYTHON_FILES))
	$(if $(PYTHON_FILES),$(VENV)/bin/ruff format --check --config .ci/ruff.toml $(PYTHON_FILES))
	$(if $(PYTHON_FILES),$(VENV)/bin/mypy --strict --cache-dir target/mypy $(PYTHON_FILES))

test-tools:
	@.ci/install test

$(VENV)/installed: tests/requirements.txt | test-tools
	@echo "Installing the Python packages of $< into $(VENV)"
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --requirement $<
	@touch $@
