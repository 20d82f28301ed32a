# Each command makes the virtual environment and builds what it needs.
PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= test,demo,bench
BIN := $(VENV)/bin

ifeq ($(shell nvidia-smi -L >/dev/null 2>&1 && echo found),found)
JAXPAD_CUDA ?= ON
JAXPAD_CUDA_ARCHITECTURES ?= native
GPU_EXTRA := ,cuda13
# The test workers share the card.
TEST_ENV := XLA_PYTHON_CLIENT_PREALLOCATE=false
endif
JAXPAD_CUDA ?= OFF
export JAXPAD_CUDA JAXPAD_CUDA_ARCHITECTURES

NATIVE_SOURCES := $(shell find cpp -type f) CMakeLists.txt pyproject.toml
PYTEST := $(TEST_ENV) $(BIN)/pytest -n auto --maxprocesses 4

.PHONY: demo test bench lint clean gpu-check
.PHONY: test-replay test-h100 test-cuda12 test-peers test-gpu-check

demo: $(VENV)/installed
	$(BIN)/python examples/restore_photo.py $(if $(PHOTO),"$(PHOTO)") $(ARGS)

test: $(VENV)/installed
	$(PYTEST) $(ARGS)

bench: $(VENV)/installed
	$(BIN)/python -m benchmarks $(ARGS)

# These two share an environment that has the CUDA module and its replay, and need no GPU.
test-replay test-h100: CUDA_BUILD = VENV=$(VENV)-cuda EXTRAS=test GPU_EXTRA= JAXPAD_CUDA=ON \
  JAXPAD_CUDA_ARCHITECTURES=90 PIP_FLAGS="-Ccmake.define.JAXPAD_CUDA_REPLAY=ON --group h100"

test-replay:
	JAX_PLATFORMS=cpu $(MAKE) test $(CUDA_BUILD) ARGS="--backend=replay $(ARGS)"

test-h100:
	JAX_PLATFORMS=cpu $(MAKE) test $(CUDA_BUILD) ARGS="tests/h100 $(ARGS)"

# Compiles the CUDA module with a CUDA 12 nvcc, and imports it. PyPI has no such nvcc.
NVCC12 ?= $(CURDIR)/build/nvcc12/bin/nvcc
test-cuda12: $(VENV)/installed $(NVCC12)
	$(BIN)/pip install --quiet cmake nanobind ninja
	PATH="$(abspath $(BIN)):$$PATH" CUDACXX=$(NVCC12) JAXPAD_CUDA_VERSION=12 sh -ec '\
	  cmake -S . -B build/cuda12 -G Ninja -DCMAKE_BUILD_TYPE=Release -DJAXPAD_CUDA=ON \
	    -DJAXPAD_CUDA_ARCHITECTURES=80 -DPython_EXECUTABLE=$$(command -v python) \
	    -Dnanobind_DIR=$$(python -m nanobind --cmake_dir); \
	  cmake --build build/cuda12 --target _cuda'
	PYTHONPATH=build/cuda12/cpp/cuda $(BIN)/python -c "import _cuda; assert _cuda.cuda_version // 1000 == 12"

$(CURDIR)/build/nvcc12/bin/nvcc:
	micromamba create --quiet --yes --prefix $(CURDIR)/build/nvcc12 --channel conda-forge \
	  cuda-nvcc-tools=12.9 cuda-cudart-dev=12.9 cuda-nvcc-dev_linux-64=12.9

test-peers: $(VENV)/installed $(VENV)-paddle/installed
	$(BIN)/pip install --quiet --group peers
	PADDLE_PYTHON=$(abspath $(VENV)-paddle/bin/python) $(PYTEST) tests/peers $(ARGS)

# Uses the current environment, so that it needs no network.
gpu-check:
	$(PYTHON) tools/gpu_check.py $(ARGS)

# Rehearses that with the versions that GPU machines have, and no GPU.
test-gpu-check: $(VENV)-gpu-machine/installed
	$(MAKE) gpu-check PYTHON=$(VENV)-gpu-machine/bin/python \
	  ARGS="--rehearse $(or $(ARGS),build sanitizer floor)"

lint: $(VENV)/installed
	$(BIN)/pip install --quiet --group lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	git ls-files '*.h' '*.cc' '*.cu' '*.cuh' | xargs $(BIN)/clang-format --dry-run --Werror

include tests/checks.mk tools/release.mk

clean:
	rm -rf .venv .venv-* build dist results

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

# An environment for one dependency group, on an older Python. pyenv needs the variable.
$(VENV)-paddle/installed: OLDER = 3.13
$(VENV)-gpu-machine/installed: OLDER = 3.12
$(VENV)-paddle/installed $(VENV)-gpu-machine/installed: $(VENV)-%/installed: pyproject.toml
	PYENV_VERSION=$(OLDER) python$(OLDER) -m venv --upgrade-deps $(@D)
	$(@D)/bin/pip install --quiet --group $*
	touch $@

$(VENV)/installed: $(NATIVE_SOURCES) | $(BIN)/pip
	@echo "Building jaxpad into $(VENV), with JAXPAD_CUDA=$(JAXPAD_CUDA)"
	$(BIN)/pip install --quiet $(PIP_FLAGS) --editable ".[$(EXTRAS)$(GPU_EXTRA)]"
	touch $@
