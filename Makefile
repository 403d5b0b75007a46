# Every target sets up what it needs in $(VENV). `make demo TORCH=2.16.0` uses another torch.

WHEEL_TORCH := $(or $(TORCH),2.11.0 2.12.0 2.13.0 2.14.0 2.15.0 2.16.0)
ARCH ?= $(shell uname -m)
TORCH ?= 2.11.0
PYTHON ?= python3
VENV ?= .venv
PEERS ?= target/peers

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check $(PIP_OPTIONS)
NATIVE := $(BIN)/python python/graphbolt_build/native.py
HAS_TORCH := $(VENV)/has-torch-$(firstword $(TORCH))
# Only the command line sets it, so that a stray variable publishes nothing.
TAG :=
TOOLS := target/tools/installed
INSTALLED := $(VENV)/installed-for-torch-$(firstword $(TORCH))

# One worker for each core. OpenMP's idle threads must sleep, or they spin on the others' cores.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q \
	--numprocesses logical --maxprocesses 8 --dist worksteal

# The tests that lean on torch's own behaviour: its dispatcher, compilers, pickling, threads, count
# of writes and process groups. The others test kernels, which are the same code on every torch.
TORCH_TESTS := native dgl graph/test_recorded.py graph/test_stored_formats.py graph/test_writes.py \
	graph/test_saving.py loaders/test_node_loader.py loaders/test_prefetch.py loaders/test_looks.py \
	distributed/test_distributed_errors.py robustness/test_interrupts.py project/test_docs.py

.PHONY: demo demo-distributed demo-rust test test-slow test-torch test-kernels gpu-bundle lint \
	bench build build-torch-tests torch wheel test-wheel test-source test-crate docs publish

demo: build
	$(BIN)/python examples/graphsage.py $(if $(DATA),"$(DATA)")

demo-distributed: build
	GLOO_SOCKET_IFNAME=lo $(BIN)/python -m torch.distributed.run --standalone --nproc-per-node 2 \
		--local-addr 127.0.0.1 examples/distributed.py $(if $(DATA),"$(DATA)")

demo-rust: $(INSTALLED)
	$(NATIVE) run --release --locked --example graphsage -- $(if $(DATA),"$(DATA)")

# The unit tests are a second build of the crate, which takes twice as long when optimised.
test: build test-kernels
	$(NATIVE) test --release --locked --lib --config profile.release.package.graphbolt.opt-level=0
	$(NATIVE) test --release --locked --test api
	$(NATIVE) test --release --locked --doc
	$(PYTEST) -m "not slow"

test-slow: build
	$(NATIVE) build --release --locked --examples
	$(PYTEST) -m slow

# What could differ on another version of torch: make test-torch TORCH=2.16.0 VENV=.venv-2.16
test-torch: build-torch-tests
	$(NATIVE) test --release --locked --test api
	$(PYTEST) $(addprefix tests/python/,$(TORCH_TESTS))
	CUDA_VISIBLE_DEVICES= $(BIN)/python -m pytest -q tests/gpu/test_back_end.py tests/gpu/test_streams.py

build-torch-tests: build
	$(NATIVE) build --release --locked --test api --example run_module

# On the stand-in, even beside a GPU. `pytest tests/gpu` takes a GPU if there is one.
test-kernels: build
	CUDA_VISIBLE_DEVICES= $(PYTEST) tests/gpu

# On the machine with the GPU: python3 gpu-bundle/run.py
gpu-bundle: build
	$(BIN)/python tests/gpu/bundle/make.py target/gpu-bundle

lint: build
	cargo fmt --check
	$(NATIVE) clippy --release --locked --all-targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# ARGS names workloads and options: make bench ARGS="blocks --dtype int32"
bench: build
	peers=$$(benchmarks/install-peers "$(abspath $(PEERS))") && eval "$$peers" && \
		status=0 && for script in "yardstick.py $(ARGS)" $(if $(ARGS),,cores.py tables.py growing.py relations.py cold.py); do \
			$(BIN)/python benchmarks/$$script || status=1; \
		done && exit $$status

# The sdist, and one wheel with a library for each minor version of torch that is named, or else for
# all: make wheel TORCH="2.11.0 2.14.0" ARCH=aarch64
wheel: $(TOOLS)
	GRAPHBOLT_WHEEL_TORCH="$(WHEEL_TORCH)" GRAPHBOLT_WHEEL_ARCH=$(ARCH) \
		target/tools/bin/python -m hatchling build

# These install what `make wheel` wrote, or the checkout, in new environments.
test-wheel test-source test-crate: test-%: $(TOOLS)
	GRAPHBOLT_WHEEL_ARCH=$(ARCH) target/tools/bin/python -m pytest -v tests/packages/test_$*.py

# The manual as a site, in target/docs.
docs: build
	$(PIP) furo myst-parser sphinx
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs target/docs

# It only checks, unless TAG names the version, such as v0.2.0.
publish: $(TOOLS) $(INSTALLED)
	target/tools/bin/twine check --strict dist/*
	$(NATIVE) package --locked --no-verify
	$(if $(TAG),test -f dist/graphbolt-$(TAG:v%=%).tar.gz)
	$(if $(TAG),target/tools/bin/twine upload dist/* && $(NATIVE) publish --locked --no-verify)

$(TOOLS): Makefile
	test -x target/tools/bin/pip || $(PYTHON) -m venv target/tools
	target/tools/bin/pip install --quiet --disable-pip-version-check \
		auditwheel "hatchling>=1.27" patchelf pytest twine uv
	touch $@

build: $(INSTALLED)
	$(NATIVE)

torch: $(HAS_TORCH)

$(HAS_TORCH):
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	rm -f $(VENV)/has-torch-* $(VENV)/installed-for-torch-*
	@echo "Installing torch $(TORCH) to build against. The first time takes some minutes."
	$(PIP) "torch==$(TORCH)" "hatchling>=1.27" editables
	touch $@

$(INSTALLED): pyproject.toml $(HAS_TORCH)
	$(NATIVE)
	$(PIP) --no-build-isolation --editable ".[dev]"
	touch $@
