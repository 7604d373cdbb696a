PYTHON ?= python3
# For the small CPU build of torch, set this to the index that pytorch.org/get-started/locally shows for "CPU".
TORCH_INDEX ?=
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench

demo: .venv/.installed
	$(BIN)/firesight demo

test: lint
	scripts/install_system_packages.sh test
	$(BIN)/python -m compileall -q pipeline
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench ARGS="--data DIR --weights yolov8n.pt"
bench: .venv/.installed-dev
	$(BIN)/python scripts/benchmark.py $(ARGS)

.venv/.installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	@echo "Installing into .venv, which takes a few minutes the first time."
	$(if $(TORCH_INDEX),$(PIP) --index-url $(TORCH_INDEX) torch torchvision)
	$(PIP) --editable .
	$(BIN)/python -c "import cv2" 2>/dev/null || scripts/install_system_packages.sh run
	touch $@

.venv/.installed-dev: .venv/.installed
	$(PIP) --editable ".[dev]"
	touch $@
