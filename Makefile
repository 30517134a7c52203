PYTHON ?= python3

.PHONY: demo test

demo: .venv/.installed
	.venv/bin/oncofusion simulate --out run --overwrite

test: .venv/.installed
	.venv/bin/pytest --numprocesses 2

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet torch==2.13.0
	.venv/bin/pip install --quiet --editable ".[test,lint]"
	touch $@
