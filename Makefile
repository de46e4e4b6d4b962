PYTHON ?= python3
VENV ?= .venv
# Extra options for JupyterLab, as in: make run JUPYTER="--no-browser --port=8899"
JUPYTER ?=

# The newest CUDA that the driver supports picks CuPy and NCCL. With no driver, this is empty.
CUDA_MAJOR := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version *: *\([0-9][0-9]*\).*/\1/p' | head -n 1)
CUDA := $(if $(CUDA_MAJOR),$(shell [ $(CUDA_MAJOR) -ge 13 ] && echo cuda13 || { [ $(CUDA_MAJOR) -eq 12 ] && echo cuda12; }))
GPU_INSTALL := $(if $(CUDA),$(VENV)/.has-$(CUDA))

.PHONY: run test test-gpu lint benchmark

run: $(VENV)/.has-mpi $(GPU_INSTALL)
	$(if $(CUDA_MAJOR),$(if $(CUDA),,@echo "This driver stops at CUDA $(CUDA_MAJOR); CuPy needs 12. Going on without NCCL."))
	$(VENV)/bin/ringcheck notebooks notebooks $(addprefix --jupyter=,$(JUPYTER))

test: $(VENV)/.has-mpi $(VENV)/.has-test
	$(VENV)/bin/pytest

test-gpu: $(VENV)/.has-mpi $(VENV)/.has-test $(GPU_INSTALL)
	$(VENV)/bin/pytest tests/gpu --require-gpu

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

benchmark: $(VENV)/.has-mpi
	$(VENV)/bin/python benchmarks/walk.py

$(VENV)/bin/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("ringcheck needs Python 3.11 or newer: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(VENV)/bin/pip
	$(VENV)/bin/pip install --editable '.[$*]'
	@touch $@
