# Each target sets up what it needs. CMake does the building; see docs/development.md.

MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
# Arguments for `run`, `bench`, `chaos`, `image`, `smoke`, and `test-…` but for asan and arm.
ARGS ?=
# For `install`.
PREFIX ?= /usr/local
# For `smoke`: the operators to build and test, such as Gemm,Norm. At first the preset's.
OPS ?=
# For `image` and `test-image`: cpu or cuda.
KIND ?= cpu
# Options for CMake, such as -DLOCKSTEP_WERROR=ON.
CMAKE_ARGS ?=
# For `fuzz`: how long each target runs, and which do. By default all.
FUZZ_SECONDS ?= 60
FUZZ_TARGETS ?=

REFERENCE_VENV := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/lockstep/reference-venv
WITH_TESTS := -DLOCKSTEP_BUILD_TESTS=ON -DLOCKSTEP_PYTHON=ON $(CMAKE_ARGS)

.PHONY: build run install deb test smoke test-packages test-asan test-reference test-torch \
  test-arm test-gpu-bundle gpu-bundle bench chaos image test-image fuzz lint format clean help
.NOTPARALLEL:

# A first build leaves the tests out, so that it needs none of their packages.
build: ## Build build/bin/lockstep and the C++ library (the default)
	@scripts/setup build
	@scripts/build release $(if $(wildcard build/build.ninja),,-DLOCKSTEP_BUILD_TESTS=OFF) \
	  $(CMAKE_ARGS) lockstep lockstep_shared

run: build ## Serve MODEL, with ARGS
	exec build/bin/lockstep serve --model "$(MODEL)" $(ARGS)

install: build ## Install both under PREFIX, with the headers and shell completion
	umask 022 && cmake --install build --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))" --strip
	@# CPack writes this file too, and could not after `sudo make install`.
	@mv -f build/install_manifest.txt build/installed_files.txt

deb: build ## Write build/lockstep_VERSION_ARCH.deb
	@scripts/setup package
	umask 022 && cpack --config build/CPackConfig.cmake

test: ## Run the C++ and Python tests
	@scripts/setup build test
	@scripts/build release $(WITH_TESTS) all
	ctest --preset release
	.venv/bin/python -m pytest

smoke: ## Build and test only the operators in OPS, with ARGS for pytest
	@scripts/setup build test
	@scripts/build smoke $(if $(OPS),"-DLOCKSTEP_OPS=$(OPS)") $(CMAKE_ARGS) all
	ctest --preset smoke --progress
	LOCKSTEP_BUILD_DIR=build-smoke .venv/bin/python -m pytest -q -rfE -m smoke tests/ops $(ARGS)

test-packages: ## Test pip's installs, and adding an operator as the manual says
	@scripts/setup build test
	.venv/bin/python -m pytest tests/packaging/pip $(ARGS)

test-asan: ## Run the tests under AddressSanitizer and UndefinedBehaviorSanitizer
	@scripts/setup build test
	@scripts/build asan $(WITH_TESTS) all
	ctest --preset asan
	LOCKSTEP_BUILD_DIR=build-asan .venv/bin/python -m pytest

test-reference: ## Test real models with transformers and outside clients (installs PyTorch)
	@scripts/setup build test reference
	@scripts/build release $(WITH_TESTS) all
	"$(REFERENCE_VENV)/bin/python" -m pytest tests/reference $(ARGS)

test-torch: ## Test lockstep.ops with PyTorch's tensors and its ATen (installs PyTorch)
	@scripts/setup build reference
	@scripts/build torch "-DPython_EXECUTABLE=$(REFERENCE_VENV)/bin/python" $(CMAKE_ARGS) all
	LOCKSTEP_BUILD_DIR=build-torch "$(REFERENCE_VENV)/bin/python" -m pytest tests/ops $(ARGS)

test-arm: ## Test the arm64 kernels in an emulator
	@scripts/setup build test arm
	scripts/test-arm

test-gpu-bundle: ## Test the GPU bundle: on the simulator, and as far as it goes without a GPU
	@scripts/setup build test
	@scripts/build release $(WITH_TESTS) lockstep_gpu_bundle_programs \
	  lockstep_simulated_bundle_programs
	.venv/bin/python -m pytest tests/gpu/bundle_test.py $(ARGS)

gpu-bundle: ## Write build/gpu-bundle, which tests and times Lockstep on a host with a GPU
	@scripts/setup build test
	@scripts/build release $(WITH_TESTS) lockstep_gpu_bundle_programs
	rm -rf build/gpu-bundle
	.venv/bin/python -m tests.gpu.bundle real build/gpu-bundle

image: ## Build the container image of KIND with buildah, with ARGS
	@scripts/setup image
	scripts/image $(KIND) $(ARGS)

test-image: ## Build it, serve a request from it, and print its size
	@scripts/setup test image
	image=$$(scripts/image $(KIND) $(ARGS)) && .venv/bin/python -m tests.deploy.check_image "$$image"

bench: ## Measure this machine and Lockstep, with ARGS
	@scripts/setup build test
	@scripts/build release $(WITH_TESTS) lockstep lockstep_bench_tools
	.venv/bin/python -m tests.bench.run $(ARGS)

chaos: ## Kill and freeze ranks under 1,000 streams, with ARGS
	@scripts/setup build test
	@scripts/build release $(WITH_TESTS) lockstep
	.venv/bin/python -m tests.bench.chaos $(ARGS)

fuzz: ## Fuzz the parsers under the sanitizers, for FUZZ_SECONDS each
	@scripts/setup build fuzz
	@scripts/build fuzz $(CMAKE_ARGS) lockstep_fuzz
	scripts/fuzz $(FUZZ_SECONDS) $(FUZZ_TARGETS)

# clang-tidy and mypy need the generated code.
lint: ## Check format, types and style, of PATHS or of everything
	@scripts/setup build test lint
	@scripts/build release $(WITH_TESTS) lockstep_protos lockstep_worker_protos \
	  lockstep_commit lockstep_python_sources
	scripts/lint $(PATHS)

format: ## Format PATHS, or everything
	@scripts/setup lint
	scripts/lint --format $(PATHS)

clean: ## Remove the build folders
	rm -rf build build-*/

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-15s %s\n", $$1, $$2 }' Makefile
