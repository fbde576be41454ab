PYTHON ?= python3
BIN := .venv/bin
# The install compiles nothing, so each import must be allowed to keep its bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: install quickstart lint reference test

install: .venv/.installed

.venv/.installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[test]'
	touch $@

quickstart: install
	$(BIN)/python tools/train.py --flagfile=configs/quickstart.cfg \
		--output_dir=runs/quickstart-$$(date +%Y%m%d-%H%M%S)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: install
	$(BIN)/python tools/reference.py build/reference

# Apart from the rest: TensorFlow imports JAX wherever it finds it, which slows every command.
.venv/jax: .venv/.installed
	$(BIN)/python -m pip install --quiet --no-compile --no-deps --upgrade --target $@ jax jaxlib
	touch $@

test: lint reference .venv/jax
	$(BIN)/python -m pytest --numprocesses=2 --dist=loadfile --no-loadscope-reorder
