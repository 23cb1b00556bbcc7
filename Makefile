# Short names for CMake's steps. Each first installs what it needs and the machine lacks; SETUP=true leaves that out.
BUILD ?= build
PREFIX ?= /usr/local
SANITIZE ?= OFF
WERROR ?= OFF
JOBS ?= $(shell nproc)
SETUP ?= scripts/setup
LONG ?= OFF

export PATH := $(CURDIR)/.venv/bin:$(PATH):$(CURDIR)/.venv/conda/bin
export CMAKE_GENERATOR ?= Ninja

CONFIGURE = cmake -S . -B "$(BUILD)" -DWEFT_SANITIZE=$(SANITIZE) -DWEFT_WERROR=$(WERROR) $(CMAKE_FLAGS)
COMPILE = cmake --build "$(BUILD)" --parallel $(JOBS)
CTEST = python3 scripts/run_tests.py "$(BUILD)" $(CTEST_FLAGS)
# These wait for other projects' compilers and tools. `test` runs them if LONG is ON.
LONG_TESTS = property_(opencl|sm_.*)|shared_opencl|users_(hopper|mdh|launchers|ladder|tuner|decisions|rows|textbook)|$(LONG_OTHERS)
LONG_OTHERS = deploy|lean_checks|verilog_tools|wheel|language_model|derived|frameworks|eviction.*|bwc_parts
DEMO = kernels/linalg.weft gemm -D T=f32 -D M=1024 -D N=1024 -D K=1024
DEMO_SECONDS ?= 10

MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: all tests test test-all test-gpu demo bench install package lint format clean

all:
	@$(SETUP) build
	$(CONFIGURE) -DWEFT_TESTS=OFF
	$(COMPILE)

tests:
	@$(SETUP) build test nvrtc
	$(CONFIGURE) -DWEFT_TESTS=ON
	$(COMPILE)

test: tests
	@$(CTEST) --parallel $(JOBS) $(if $(filter ON,$(LONG)),,--exclude-regex '^($(LONG_TESTS))$$')

# PyTorch, JAX and the tools of the exports are large, so `test` skips what needs them unless they are there.
test-all:
	@$(SETUP) frameworks tools
	@$(MAKE) test LONG=ON

# Here a missing GPU is a failure, not a skip.
test-gpu: tests
	@WEFT_REQUIRE_GPU=1 $(CTEST) --label-regex gpu

demo: all
	@! command -v nvidia-smi >/dev/null || $(SETUP) nvrtc
	@"$(BUILD)/bin/weft" tune $(DEMO) --budget $(DEMO_SECONDS)
	@"$(BUILD)/bin/weft" bench $(DEMO)

# For instance: make bench BENCH="--rows 2,22-27 --budget 5"
bench: all
	@$(SETUP) bench
	python3 -m bench --build "$(BUILD)" $(BENCH)

install: all
	cmake --install "$(BUILD)" --prefix "$(PREFIX)"

package: all
	cd "$(BUILD)" && cpack

lint:
	@$(SETUP) build test lint
	$(CONFIGURE) -DWEFT_TESTS=ON
	$(COMPILE) --target norms
	scripts/lint "$(BUILD)"

format:
	@$(SETUP) lint
	scripts/lint --format

clean:
	rm -rf "$(BUILD)"
