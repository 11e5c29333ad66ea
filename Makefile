BIN := .venv/bin
READY := .venv/.ready
CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))

# "make env CUDA=12.9" asks conda for that CUDA build, on a machine (a login node, say) with no GPU.
ifdef CUDA
export CONDA_OVERRIDE_CUDA := $(CUDA)
endif

.PHONY: env book student test test-slow lint bench notebooks record

env: $(READY)

$(READY): environment.yml constraints.txt pyproject.toml
ifeq ($(CONDA),)
	python3 -m venv .venv
else
	"$(CONDA)" env $(if $(wildcard .venv/conda-meta),update,create --yes) --quiet --prefix "$(CURDIR)/.venv" --file environment.yml
endif
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

book: env
	$(BIN)/fairfer book

student: env
	$(BIN)/fairfer book --student

test: env
	$(BIN)/pytest -m "not slow"

test-slow: env
	$(BIN)/pytest -m slow

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: env
	$(BIN)/python benchmarks/permutations.py
	$(BIN)/python benchmarks/embedding.py

notebooks: env
	$(BIN)/jupytext --quiet --update --to ipynb notebooks/*.py

DATA ?= data
record: env
	$(BIN)/fairfer record --data "$(DATA)" --out book/results
