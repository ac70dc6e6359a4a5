PYTHON ?= python3
BIN := .venv/bin
QUARTO := .tools/quarto
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo lab test lint export check-export docs bench

$(BIN)/.installed: settings.ini constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,spacy]"
	touch $@

demo: $(BIN)/.installed
	$(BIN)/squad-workbench demo

lab: $(BIN)/.installed
	$(BIN)/squad-workbench lab

# One thread each: the tests' models are tiny, and two workers keep both cores busy.
test: $(BIN)/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: $(BIN)/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Deleting the modules first also removes those whose notebook is gone.
export: $(BIN)/.installed
	find squad_workbench -name '*.py' -delete
	$(BIN)/nbdev-export

check-export: export
	$(BIN)/nbdev-clean
	@test -z "$$(git status --porcelain -- squad_workbench nbs)" || { git status --short -- squad_workbench nbs; \
		echo "The modules and the notebooks differ from what is committed. Run make export and nbdev-clean, and commit."; exit 1; }

# Without Quarto on the PATH, nbdev-docs would try to install it with sudo.
docs: $(BIN)/.installed
	@if command -v quarto >/dev/null; then $(BIN)/nbdev-docs; \
	elif command -v micromamba >/dev/null; then \
		test -d $(QUARTO) || micromamba create --yes --quiet --prefix $(CURDIR)/$(QUARTO) --channel conda-forge quarto; \
		micromamba run --prefix $(CURDIR)/$(QUARTO) $(BIN)/nbdev-docs; \
	else echo "make docs needs Quarto (quarto.org) or micromamba on the PATH."; exit 1; fi

DATA ?= sample
bench: $(BIN)/.installed
	mkdir -p runs
	$(BIN)/papermill nbs/experiments/benchmark.ipynb runs/benchmark.ipynb --log-output -p data $(DATA)
