PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: install demo test lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt torch==2.13.0 --editable '.[dev,onnx,tensorboard,transformers]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/nertagger train configs/sample.yaml output=runs/demo --overwrite > /dev/null
	$(BIN)/nertagger evaluate runs/demo data/sample/en/test.conll
	rm -rf runs/demo-export
	$(BIN)/nertagger export runs/demo runs/demo-export
	echo "Ada left Oslo." | $(BIN)/nertagger predict runs/demo-export

test: $(INSTALLED)
	$(BIN)/pytest -q

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m scripts.bench
