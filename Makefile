PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
DATA ?= ../shared/data

# With no INPUT, the benchmarks take all their inputs from DATA.
ifndef INPUT
INPUT := $(DATA)/crawl
override OPTIONS += --target $(DATA)/eval --graph $(DATA)/graphs/crawl-hosts --links $(DATA)/graphs/cnr-2000.parquet \
	--truth $(DATA)/truth/snapshot-3-main-text.jsonl.zst
endif

export PATH := $(PATH):$(CURDIR)/.tools/bin

.PHONY: install lock tools demo test test-slow faults lint bench

install: .venv/installed

# uv unpacks PyTorch's gigabytes in parallel, and both environments share its copy.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python .venv --constraint constraints.txt --build-constraint constraints.txt \
		--editable ".[dev]"
	@# Once, and not in each process of a first run. A few of the libraries' files are for other versions of Python.
	$(BIN)/python -W ignore -m compileall -qq -j 0 -x /tests/ .venv/lib curation_platform assets resources || true
	touch $@

# Pins every direct and transitive dependency, for all platforms. `make lock UPGRADE=1` takes the latest releases.
lock:
	$(BIN)/uv pip compile --quiet pyproject.toml --all-extras --universal --python-version $(shell cat .python-version) \
		--no-annotate --custom-compile-command "make lock" --output-file constraints.txt $(if $(UPGRADE),--upgrade)

# The Compose file's services, for the test that runs them. Without them it is skipped.
tools: .tools/bin/weed

.tools/bin/weed:
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools --channel conda-forge docker-compose postgresql=17 seaweedfs=4.18

demo: install
	$(BIN)/curate demo

# One more process than two cores, since some tests mostly wait for Dagster's daemon.
test: install
	$(BIN)/python -m pytest --numprocesses 3 --dist worksteal -m "not slow"

# A Ray cluster, the Compose file's services, a scheduled backfill, a full disk, and people's translations.
test-slow: install tools
	$(BIN)/python -m pytest --numprocesses 2 -m slow

faults: install
	$(BIN)/python -m pytest --numprocesses 2 tests/test_faults.py --kills 50

# The peers' pins conflict with ours. Both sides get the same PyTorch and transformers.
.peers/installed: benchmarks/peers.txt .venv/installed
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .peers
	$(BIN)/uv pip install --quiet --python .peers --compile-bytecode --requirement $< \
		$(shell grep -oE '^(torch|transformers|httpcore2)==[^ ]+' constraints.txt)
	touch $@

# make bench INPUT=crawl/ ONLY="job rules" OPTIONS="--target evals/"
bench: install .peers/installed
	$(BIN)/python benchmarks/run.py $(ONLY) --input "$(INPUT)" $(OPTIONS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports
