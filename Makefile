# Everything is installed into .venv; only Python 3.10 or 3.11 and make are needed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
UV := $(BIN)/uv
PYTHON_VERSION := $(shell $(PYTHON) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
CONSTRAINTS := $(wildcard constraints/tfx-1.16-python-$(PYTHON_VERSION).txt)
SOURCE := core cli data_tools embedding_store evaluation model offline serving steps tfx_pipeline

# Google's libraries would otherwise probe the cloud metadata address.
export NO_GCE_CHECK := true

.PHONY: demo test test-scale lint install servers peers

demo: install
	$(BIN)/python examples/demo.py

test: install servers
	$(BIN)/python -m pytest

# Several of these engines listen on every interface, so they get a network with only loopback.
test-scale: install servers
	tests/on_loopback.sh $(BIN)/python -m pytest -m scale

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p a2dcdr

install: $(VENV)/.linked

$(UV):
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/.installed: pyproject.toml $(CONSTRAINTS) | $(UV)
	$(UV) pip install --quiet --python $(BIN)/python --compile-bytecode \
		$(CONSTRAINTS:%=--constraints %) --requirements pyproject.toml --all-extras
	touch $@

# The package is a tree of links to the source, which mypy and editors can follow. A folder's time
# changes when a file is added to it, and the tree is then linked again.
$(VENV)/.linked: $(VENV)/.installed setup.py $(shell find $(SOURCE) -type d ! -name __pycache__)
	$(UV) pip install --quiet --python $(BIN)/python --no-deps --reinstall \
		--config-settings editable_mode=strict --editable .
	touch $@

servers: | $(UV)
	tests/get_server.sh $(VENV)/servers

# The benchmarks' peers get an environment of their own.
peers: | $(UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python .venv-peers
	$(UV) pip install --quiet --python .venv-peers/bin/python -r benchmarks/peers/requirements.txt
