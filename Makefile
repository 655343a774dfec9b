# `make demo` and `make test` do all set-up on Debian, and on macOS with Homebrew.
# Python packages go into .venv.

PYTHON ?= python3
VENV ?= .venv
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Debian 12's default, 14, cannot parse this C++20, and spends most of its time in system headers.
CLANG_TIDY ?= clang-tidy-22

IS_MAC := $(filter Darwin,$(shell uname -s))
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
PACKAGE_BUILD := build/python
PYTEST := pytest -q -n $(JOBS) --maxprocesses 16 --dist worksteal

files = $(shell find $(wildcard $1) -type f $2 -not -path '*/__pycache__/*')
PACKAGE_SOURCES := pyproject.toml CMakeLists.txt $(call files,bindings cmake include python src)
CXX_FOLDERS := bindings examples include src tests
CXX_FILES := $(call files,$(CXX_FOLDERS),\( -name '*.[ch]pp' -o -name '*.cuh' -o -name '*.metal' \))

.PHONY: help demo test test-python test-install test-compute-sanitizer test-pytorch-releases
.PHONY: dist test-dist test-metal cross-macos lint lint-python lint-cpp format toolchain
.NOTPARALLEL:

help:  ## list the targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' $(MAKEFILE_LIST) | expand -t 26

demo: $(VENV)/.with-cli  ## run the operators on a photograph, beside PyTorch
	$(BIN)/transom demo

# The C++ tests compile CUDA kernels with the NVRTC that PyTorch brings, unless there is a toolkit.
test: export CUDA_HOME ?= $(abspath $(VENV)/cuda)
test: $(VENV)/cuda test-cpp test-install test-metal test-python  ## run the C++, Metal and Python tests

test-python: $(VENV)/.with-test  ## run the Python tests; PYTEST_ADDOPTS passes options
	$(BIN)/python -m $(PYTEST) --ignore tests/python/metal

test-metal: $(VENV)/.with-test  ## check the Metal back end: on a Mac for real, elsewhere on stand-ins
ifdef IS_MAC
	$(BIN)/transom check --device mps
else
	@.ci/apt-install clang
	$(BIN)/python -m $(PYTEST) tests/python/metal
endif

# The extension is compiled against this machine's Python headers, so it only shows that all links.
cross-macos: $(VENV)/.created  ## cross-compile the library and the extension for Apple silicon
	$(PIP) install ziglang
	cmake -S . -B build/macos -G Ninja --toolchain cmake/aarch64-macos.cmake -DSKBUILD=ON \
	  -DCMAKE_BUILD_TYPE=None -DCMAKE_CXX_FLAGS='-O0 -g0' -DZIG_PYTHON=$(abspath $(BIN)/python) \
	  -DPython_EXECUTABLE=$(abspath $(BIN)/python) \
	  -DPython_INCLUDE_DIR=$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))') \
	  -Dnanobind_DIR=$$($(BIN)/python -m nanobind --cmake_dir) --log-level=WARNING
	cmake --build build/macos --parallel $(JOBS)

test-install: $(VENV)/.with-test  ## install the C++ library, and run the example against it
	cmake --install $(PACKAGE_BUILD) --component Unspecified --prefix build/installed >/dev/null
	cmake -S examples/cpp -B build/example -G Ninja -DCMAKE_PREFIX_PATH=$(abspath build/installed) \
	  --log-level=WARNING
	cmake --build build/example
	build/example/pool_and_resize

dist: | toolchain  ## build an sdist in dist/, and from it a manylinux wheel for PYTHON
	$(PYTHON) -m venv --clear build/dist
	build/dist/bin/python -m pip --quiet --disable-pip-version-check install build auditwheel patchelf
	build/dist/bin/python -m build --outdir build/dist/made
	PATH="$(abspath build/dist/bin):$$PATH" auditwheel repair --wheel-dir dist build/dist/made/*.whl
	cp build/dist/made/*.tar.gz dist

test-dist: dist  ## install the wheel, the sdist and this repository in a clean environment, and use them
	.ci/check-install $(PYTHON) $(CURDIR)/dist/$$(basename build/dist/made/*.whl linux_$$(uname -m).whl)*.whl \
	  $(CURDIR)/build/dist/made/*.tar.gz git+file://$(CURDIR)

PYTORCH_RELEASES ?= 2.10 2.11
test-pytorch-releases: $(VENV)/.created  ## run the Python tests on one wheel, under each of PYTORCH_RELEASES
	rm -rf build/wheel
	$(PIP) wheel --no-deps --no-build-isolation --config-settings build-dir=$(PACKAGE_BUILD) -w build/wheel .
	set -e; wheel=$$(ls build/wheel/*.whl); for release in $(PYTORCH_RELEASES); do \
	  $(PYTHON) -m venv build/torch-$$release; \
	  python=build/torch-$$release/bin/python; \
	  $$python -m pip --quiet uninstall --yes transom; \
	  $$python -m pip --quiet install "$$wheel[test]" "torch==$$release.*"; \
	  $$python -m $(PYTEST); \
	done

# PyTorch's caching allocator would hide reads past a tensor and reads of unwritten memory.
# A plain run comes first, to compile the kernels on all cores.
SANITIZER_TOOLS ?= memcheck racecheck initcheck
SANITIZER_TESTS := $(BIN)/python -m pytest -q -m 'sanitizer and cuda' tests/python/operators
test-compute-sanitizer: export TRANSOM_CACHE_DIR ?= $(abspath build/kernels)
test-compute-sanitizer: $(VENV)/.with-test  ## run every CUDA kernel family under compute-sanitizer
	$(SANITIZER_TESTS) -n $(JOBS) --maxprocesses 16
	for tool in $(SANITIZER_TOOLS); do \
	  PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer --tool $$tool --error-exitcode 1 \
	    $(SANITIZER_TESTS) || exit; \
	done

lint: lint-python lint-cpp  ## run ruff, mypy, clang-format and clang-tidy

lint-python: $(VENV)/.with-lint
	$(BIN)/ruff format --check --quiet
	$(BIN)/ruff check
	$(BIN)/mypy

# With the tests switched on, the package's build folder knows how every file is compiled.
lint-cpp: $(VENV)/.with-lint
	@.ci/apt-install clang-format $(CLANG_TIDY)
	@echo clang-format && clang-format --dry-run --Werror $(CXX_FILES)
	cmake $(PACKAGE_BUILD) -DTRANSOM_BUILD_TESTS=ON >/dev/null
	@echo clang-tidy && printf '%s\n' $(filter %.cpp,$(CXX_FILES)) | \
	  xargs -P $(JOBS) -n 1 $(CLANG_TIDY) --quiet -p $(PACKAGE_BUILD)

format: $(VENV)/.with-lint  ## format all code in place
	$(BIN)/ruff format
	@clang-format -i $(CXX_FILES)

toolchain:
ifdef IS_MAC
	@for each in cmake ninja highway googletest; do \
	  brew list $$each >/dev/null 2>&1 || brew install $$each; \
	done
else
	@.ci/apt-install g++ cmake ninja-build libhwy-dev libgtest-dev libgmock-dev python3-dev python3-venv
endif

PRINT_BUILD_REQUIREMENTS := import tomllib; \
  print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"])

# The build requirements live in the environment, so that a rebuild compiles only what changed.
$(VENV)/.created: pyproject.toml | toolchain
	$(PYTHON) -m venv $(VENV)
	$(PIP) install --upgrade pip $$($(BIN)/python -c '$(PRINT_BUILD_REQUIREMENTS)')
	@touch $@

$(VENV)/.with-%: $(VENV)/.created $(PACKAGE_SOURCES)
	@echo "Installing transom[$*]. The first time, this downloads PyTorch and takes some minutes."
	$(PIP) install --no-build-isolation --config-settings build-dir=$(PACKAGE_BUILD) '.[$*]'
	@touch $@

$(VENV)/cuda: $(VENV)/.with-test
	@mkdir -p $@ && ln -sfn $(abspath $(VENV))/lib/python3*/site-packages/nvidia/cu13/lib $@/lib64

-include tests/cpp/checks.mk
