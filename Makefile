# Everything is installed into .venv; only Python 3.10 or 3.11 and make are needed.
PYTHON ?= python3
# The version of TFX. STACK=1.21 gets a .venv-1.21 of its own, and also runs on Python 3.12.
STACK ?= 1.16
VENV ?= .venv$(filter-out -1.16,-$(STACK))
CHROOT ?= .venv-debian-13
BIN := $(VENV)/bin
UV := $(BIN)/uv
# Once the environment is made, its own Python counts, and PYTHON need not be given again.
PYTHON_IN_USE := $(or $(wildcard $(BIN)/python),$(PYTHON))
PYTHON_VERSION := $(shell $(PYTHON_IN_USE) -c 'import sys; print("%d.%d" % sys.version_info[:2])')
CONSTRAINTS := $(wildcard constraints/tfx-$(STACK)-python-$(PYTHON_VERSION).txt)
SOURCE := core cli data_tools embedding_store evaluation model offline serving steps tfx_pipeline

# Google's libraries would otherwise probe the cloud metadata address.
export NO_GCE_CHECK := true

.PHONY: demo test test-scale lint install servers peers constraints chroot

ifeq ($(wildcard constraints/tfx-$(STACK)-*),)
$(error STACK must be 1.16 or 1.21)
endif
ifeq ($(CONSTRAINTS),)
$(error TFX $(STACK) does not run on $(PYTHON_IN_USE) ($(or $(PYTHON_VERSION),not found)). \
	$(if $(wildcard $(BIN)/python),Delete $(VENV) and name,Name) a Python 3.10 or 3.11, as in \
	"make PYTHON=python3.11". Python 3.12 needs "make STACK=1.21", or "pip install ." to do without TFX)
endif

# TFX 1.21's wheels need glibc 2.39. On an older one, the goals are made inside Debian 13.
OLD_GLIBC := $(shell getconf GNU_LIBC_VERSION 2>/dev/null | awk -F '[ .]' '$$3 < 39')
ifneq ($(and $(filter 1.21,$(STACK)),$(OLD_GLIBC)),)

$(or $(MAKECMDGOALS),demo): chroot
	@:

# make runs a line that names $(MAKE) itself even under -n, which would build the chroot.
MAKE_INSIDE := $(MAKE)

chroot: | $(UV)
	tests/in_debian_13.sh $(CHROOT) $(PYTHON) $(MAKE_INSIDE) $(MAKECMDGOALS) PYTHON=$(BIN)/python

else

demo: install
	$(BIN)/python examples/demo.py

# Much of a test's time is spent tracing graphs, on one core.
test: install servers
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile

# Several of these engines listen on every interface, so they get a network with only loopback.
test-scale: install servers .venv-airflow/.installed
	tests/on_loopback.sh $(BIN)/python -m pytest -m scale

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p a2dcdr

install: $(VENV)/.linked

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

# Airflow's dependencies conflict with TFX's, and the DAG needs none of ours.
.venv-airflow/.installed: constraints/airflow-2.10.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python $(@D)
	$(UV) pip sync --quiet --python $(@D)/bin/python --compile-bytecode $<
	touch $@

# The benchmarks' peers get an environment of their own.
peers: | $(UV)
	$(UV) venv --quiet --allow-existing --python $(BIN)/python .venv-peers
	$(UV) pip install --quiet --python .venv-peers/bin/python -r benchmarks/peers/requirements.txt

# Brings every file into line with pyproject.toml. Pins stay, but for the packages in UPGRADE.
constraints: | $(UV)
	for file in constraints/tfx-*.txt; do \
		set -- $$(basename $$file .txt | tr - ' '); \
		glibc=$$([ $$2 = 1.16 ] && echo 2_28 || echo 2_39); \
		echo "tfx==$$2.*" | $(UV) pip compile --quiet pyproject.toml --all-extras --constraints - \
			--python-version $$4 --python-platform x86_64-manylinux_$$glibc --no-header \
			--no-annotate $(UPGRADE:%=--upgrade-package %) -o $$file || exit; \
	done

endif

$(UV):
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv
