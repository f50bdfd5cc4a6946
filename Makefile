VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

PYTHON_VERSION := $(shell cat .python-version)
CHECK_VERSION := -c "import sys; sys.exit(not sys.version.startswith('$(PYTHON_VERSION).'))"
PYTHON ?= $(shell for candidate in python$(PYTHON_VERSION) python3 python \
	"$$(uv python find $(PYTHON_VERSION) 2>/dev/null)"; do \
	"$$candidate" $(CHECK_VERSION) 2>/dev/null && echo "$$candidate" && break; done)
MISSING_PYTHON := pointfill needs Python $(PYTHON_VERSION); install it from python.org or with \
	`uv python install $(PYTHON_VERSION)`, or pass PYTHON=/path/to/python$(PYTHON_VERSION)
ENVIRONMENT := $(VENV)/.python-$(PYTHON_VERSION)

.PHONY: demo test lint bench

demo: $(VENV)/.installed
	$(BIN)/pointfill complete examples/chair.ply -o demo/chair.ply --preview demo/chair.png
	$(BIN)/python examples/make_frame.py demo/frame
	$(BIN)/pointfill scene demo/frame/depth.png --intrinsics demo/frame/camera.json \
		--masks demo/frame/masks.png --grasps 5 -o demo/scene
	@echo "Open demo/chair.png and demo/scene/scene.png"

test: $(VENV)/.installed-dev
	$(BIN)/python -m pytest -q

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks

# An existing environment is kept if it has the required Python version, and rebuilt otherwise.
$(ENVIRONMENT):
	@$(BIN)/python $(CHECK_VERSION) 2>/dev/null \
		|| "$(or $(PYTHON),$(error $(MISSING_PYTHON)))" -m venv --clear $(VENV)
	@touch $@

$(VENV)/.installed: pyproject.toml $(ENVIRONMENT)
	$(INSTALL) -e .
	@touch $@

$(VENV)/.installed-%: pyproject.toml $(ENVIRONMENT)
	$(INSTALL) -e ".[$*]"
	@touch $@
