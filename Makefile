PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: demo lab test test-slow test-all test-integration lint export check-export docs serve-docs check-docs try-install try-colab bench

$(BIN)/.installed: settings.ini constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[dev,embeddings,int8,openai,serve,spacy]"
	touch $@

demo: $(BIN)/.installed
	$(BIN)/squad-workbench demo

lab: $(BIN)/.installed
	$(BIN)/squad-workbench lab

# One thread each: the tests' models are tiny, and two workers keep both cores busy.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal
test: $(BIN)/.installed
	$(PYTEST) -m "not slow and not integration" $(ARGS)

test-slow: $(BIN)/.installed
	$(PYTEST) -m slow $(ARGS)

test-all: $(BIN)/.installed
	$(PYTEST) $(ARGS)

# Downloads Stanza's English model, and uses the CoreNLP server that SQUAD_WORKBENCH_TEST_CORENLP names.
test-integration: $(BIN)/.installed
	$(BIN)/pytest -m integration $(ARGS)

lint: $(BIN)/.installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy squad_workbench tools benchmarks

# Deleting the modules first also removes those whose notebook is gone.
export: $(BIN)/.installed
	find squad_workbench -name '*.py' -delete
	$(BIN)/nbdev-export

check-export: export
	$(BIN)/nbdev-clean
	@test -z "$$(git status --porcelain -- squad_workbench nbs)" || { git status --short -- squad_workbench nbs; \
		echo "The modules and the notebooks differ from what is committed. Run make export and nbdev-clean, and commit."; exit 1; }

# Run the command $(2) with the program $(1) on the PATH, taking it from conda-forge if it isn't installed.
with = if command -v $(1) >/dev/null; then $(2); \
	elif command -v micromamba >/dev/null; then \
		test -d .tools/$(1) || micromamba create --yes --quiet --prefix $(CURDIR)/.tools/$(1) --channel conda-forge $(1); \
		micromamba run --prefix $(CURDIR)/.tools/$(1) $(2); \
	else echo "This needs $(1) or micromamba on the PATH."; exit 1; fi

# Without Quarto on the PATH, nbdev-docs would try to install it with sudo.
docs: $(BIN)/.installed
	$(BIN)/python tools/reference.py
	@$(call with,quarto,env PYTHONPATH=$(CURDIR)/tools $(BIN)/nbdev-docs)
	$(BIN)/python tools/finish_site.py
	@echo "Run make serve-docs, and open http://127.0.0.1:$(PORT)"

# Browsers don't let a page that was opened as a file load its search index.
PORT ?= 8000
serve-docs: $(BIN)/.installed
	$(BIN)/python -m http.server --bind 127.0.0.1 --directory _docs $(PORT)

check-docs: docs
	@$(call with,lychee,lychee --offline --no-progress --include-fragments _docs README.md CONTRIBUTING.md)
	$(BIN)/pytest tests/built_site.py

try-install: $(BIN)/.installed
	$(BIN)/pytest tests/installed.py

try-colab: $(BIN)/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest tests/colab/flow.py

DATA ?= sample
bench: $(BIN)/.installed
	mkdir -p runs
	$(BIN)/papermill nbs/experiments/benchmark.ipynb runs/benchmark.ipynb --log-output -p data $(DATA) $(ARGS)
