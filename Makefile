PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
OLDEST := .venv-oldest/.installed
DOCS := .venv/.docs-installed
PEERS := .venv-bench/.installed

.PHONY: install demo test test-triton test-integrations test-oldest lint docs-tools docs notebook bench test-gpu bench-gpu

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt torch==2.13.0 --editable '.[dev,documents,excel,llm,onnx,parquet,serve,spacy,tensorboard,transformers]'
	@# On every core, as pip would use one. Some packages ship files that are not meant to compile.
	$(BIN)/python -m compileall -qq -j 0 -x '/tests/|/transformers/models/.*/modeling_' nertagger .venv/lib || true
	touch $@

demo: $(INSTALLED)
	$(BIN)/nertagger train configs/sample.yaml output=runs/demo --overwrite > /dev/null
	$(BIN)/nertagger evaluate runs/demo data/sample/en/test.conll
	$(BIN)/nertagger export runs/demo runs/demo-export --overwrite
	echo "Ada left Oslo." | $(BIN)/nertagger predict runs/demo-export

test: $(INSTALLED)
	$(BIN)/pytest -q -n 2 --dist worksteal

# Triton stays out of the plain install. Here its kernels run in its interpreter, and are compiled.
test-triton: $(INSTALLED)
	$(BIN)/pip install --quiet --no-compile --no-deps --upgrade --target build/triton triton==3.6.0
	PYTHONPATH=build/triton TRITON_INTERPRET=1 $(BIN)/pytest -q tests/crf -k triton

# Presidio, Spark, Dask, Label Studio's SDK and the slim install. Spark needs Java 17 or later.
test-integrations: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[integration-test]'
	$(BIN)/pytest -q -m integration

# Every lower bound in pyproject.toml. What those packages need in turn is as new as they allow.
$(OLDEST): pyproject.toml
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/pip install --quiet uv
	.venv-oldest/bin/uv pip install --quiet --python .venv-oldest --resolution lowest-direct --editable '.[test,documents,excel,llm,onnx,parquet,serve,spacy,tensorboard,transformers]'
	touch $@

test-oldest: $(OLDEST)
	.venv-oldest/bin/pytest -q -n 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs-tools: $(DOCS)

$(DOCS): $(INSTALLED)
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[docs]'
	touch $@

# The manual as a site, in build/site. A broken link or anchor fails it.
docs: $(DOCS)
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict

notebook: $(DOCS)
	$(BIN)/jupyter-execute --timeout 300 docs/tutorial.ipynb

# The peers pin versions of their own, so they get an environment of their own.
$(PEERS): pyproject.toml
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet torch==2.13.0 --editable '.[bench,onnx,parquet,serve,transformers]'
	touch $@

bench: $(PEERS)
	.venv-bench/bin/python -m scripts.bench

# On a machine with a GPU, these use the environment that has its build of torch.
test-gpu:
	$(PYTHON) -c "import torch; assert torch.cuda.is_available(), 'this torch finds no GPU'"
	$(PYTHON) -m pytest -q -m cuda

bench-gpu:
	$(PYTHON) -m scripts.bench --only crf model --device cuda
