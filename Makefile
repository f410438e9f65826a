PYTHON ?= python3
TEXT ?=
SUITES ?=
CUDA ?= cuda13

# The tests start hundreds of processes, and each would otherwise compile oocore's sources again.
unexport PYTHONDONTWRITEBYTECODE

.DEFAULT_GOAL := demo
.PHONY: demo test test-cpu test-cuda test-cluster lint wheel-check newest-check floor-check bench gpu-check constraints

# Each kind of work has a virtual environment of its own, with the versions of constraints.txt where Python is 3.11.
CONSTRAINTS = constraints.txt
PINS = $(shell $(PYTHON) -c 'import sys; print("-c $(CONSTRAINTS)" * (sys.version_info[:2] == (3, 11)))')
EXTRAS_demo =
EXTRAS_dev = [dev]
EXTRAS_bench = [bench]
EXTRAS_cuda12 = [cuda12]
EXTRAS_cuda13 = [cuda13]

# The pins are for CUDA 13, so NVIDIA's packages are left free for CUDA 12.
.venv-cuda12/ready: CONSTRAINTS = build/constraints-cuda12.txt
.venv-cuda12/ready: build/constraints-cuda12.txt

build/constraints-cuda12.txt: constraints.txt
	mkdir -p build && grep -Ev '^(cuda|nvidia)-' $< > $@

.venv-%/ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "oocore needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv-$*
	.venv-$*/bin/python -m pip install --quiet --disable-pip-version-check $(PINS) -e '.$(EXTRAS_$*)'
	touch $@

demo: .venv-demo/ready
	.venv-demo/bin/python examples/demo.py build/demo $(if $(TEXT),"$(TEXT)")

# With two jobs, test-cpu takes about as long as the other two together.
WITH_CLUSTER = tests/cluster tests/graphs

test: test-cpu test-cuda test-cluster

test-cpu: .venv-dev/ready
	.venv-dev/bin/python -m pytest -q -m "not cuda" $(addprefix --ignore ,$(WITH_CLUSTER))

test-cluster: .venv-dev/ready
	.venv-dev/bin/python -m pytest -q -m "not cuda" $(WITH_CLUSTER)

test-cuda: .venv-dev/ready
	.venv-dev/bin/python -m tests.virtual_card --if-possible python -m pytest -q -m cuda

lint: .venv-dev/ready
	.venv-dev/bin/ruff check .
	.venv-dev/bin/ruff format --check .
	.venv-dev/bin/mypy
	.venv-dev/bin/lint-imports

wheel-check:
	PYTHON="$(PYTHON)" .ci/installed wheel $(PINS)

# The newest NumPy and Zarr need Python 3.12.
newest-check:
	.ci/newest

floor-check:
	PYTHON="$(PYTHON)" .ci/installed floor

bench: .venv-bench/ready
	.venv-bench/bin/python -m benchmarks $(SUITES)

gpu-check: .venv-$(CUDA)/ready
	.venv-$(CUDA)/bin/python -m benchmarks.gpu_check

constraints:
	rm -rf build/pins && $(PYTHON) -m venv build/pins && build/pins/bin/python -m pip install --quiet '.[dev]'
	build/pins/bin/python -m pip list --format freeze --exclude oocore --exclude pip --exclude setuptools > constraints.txt
