# ONNX Runtime has no build for a later Python yet.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
BIN := $(VENV)/bin

BENCH ?= build/bench

.PHONY: install test demo lint protos bench

# Everything that training, serving on a CPU and the tests need.
install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml constraints.txt .python-version
	@command -v $(PYTHON) >/dev/null || { echo '$(PYTHON) is needed; name it with PYTHON=' >&2; exit 1; }
	test -x $(BIN)/python$(shell cat .python-version) || $(PYTHON) -m venv --clear $(VENV)
	$(BIN)/pip install --disable-pip-version-check -c constraints.txt -e '.[cpu,train,dev]'
	@touch $@

# Without OMP_WAIT_POLICY, idle PyTorch threads spin, and slow the tests that run beside them.
test: install
	OMP_WAIT_POLICY=PASSIVE $(BIN)/python -m pytest $(PYTEST_ARGS)

# CATALOG reaches the script through the environment, so its path may hold any character.
export CATALOG
demo: install
	$(BIN)/python scripts/demo.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy

protos: install
	$(BIN)/python protos/generate.py

# Needs LOOKALIKE_DATA; see docs/benchmarks.md. What is made in BENCH is kept for later runs.
PARTS ?= search recall calls rules scale embedding ingest console
VECTORS = $(addprefix fast-,small phone) $(addprefix standard-,medium luma phone)
bench: install | $(VECTORS:%=$(BENCH)/%.npz) $(BENCH)/infinity/bin/infinity_emb
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt -e '.[bench]'
	for part in $(PARTS); do $(BIN)/python -m benchmarks.$$part $(BENCH) || exit; done

DATA = $(or $(LOOKALIKE_DATA),$(error Set LOOKALIKE_DATA to the folder of the data sets))

$(BENCH)/model: | install
	$(BIN)/lookalike train $(DATA)/medium/catalog.csv --recipe fast --out $@

$(BENCH)/standard: | install
	$(BIN)/lookalike train $(DATA)/medium/catalog.csv --out $@

$(BENCH)/fast-%.npz: | $(BENCH)/model
	$(BIN)/lookalike embed $(DATA)/$*/catalog.csv --model $(BENCH)/model --out $@

$(BENCH)/standard-%.npz: | $(BENCH)/standard
	$(BIN)/lookalike embed $(DATA)/$*/catalog.csv --model $(BENCH)/standard --out $@

# Infinity needs an older Python and older libraries, so it has an environment of its own.
INFINITY_PYTHON ?= python3.11
$(BENCH)/infinity/bin/infinity_emb:
	$(INFINITY_PYTHON) -m venv $(BENCH)/infinity
	$(BENCH)/infinity/bin/pip install -q 'infinity-emb[server,torch]==0.0.78' 'transformers<5' \
		aiohttp pillow protobuf sentencepiece torchvision
