PYTHON ?= python3

.PHONY: demo test test-all

demo: .venv/.installed
	.venv/bin/oncofusion simulate --out run --overwrite

# One more process than two cores, since the deployed tests spend much of their time waiting.
# Each has one thread, since the libraries' idle threads would spin on the others' cores.
test: .venv/.installed
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 3 -m "not thorough"

test-all: .venv/.installed
	OMP_NUM_THREADS=1 .venv/bin/pytest --numprocesses 3

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet --no-compile --editable ".[test,lint]"
	.venv/bin/pip install --quiet --no-compile --no-deps --group references
	touch $@
