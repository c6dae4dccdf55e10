PYTHON ?= python3
BIN := .venv/bin
DRAFTS ?= leaderboards/drafts

.PHONY: bench test lint speed docs tutorials golden boards remake publish

bench: .venv/installed
	$(BIN)/leakboard run quick

test: .venv/installed
	$(BIN)/pytest -n auto --maxprocesses 4

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

speed: .venv/installed
	$(BIN)/python -m tests.speed.measure
	$(BIN)/python -m tests.speed.training
	$(BIN)/python -m tests.speed.growth
	$(BIN)/python -m tests.speed.targets

docs: .venv/installed
	$(BIN)/python -m tests.parameters
	$(BIN)/python -m tests.columns
	$(BIN)/python -m tests.readme

tutorials: .venv/installed
	$(BIN)/python -m tests.tutorials

golden: .venv/installed
	$(BIN)/python -m tests.golden $(if $(UNRELEASED),--unreleased $(UNRELEASED))

boards: .venv/installed
	for package in leaderboards/*/datapackage.json; do board=$$(dirname $$package); rm -f $$board/report.html; $(BIN)/leakboard merge $$board --out $$board --brief || exit; done
	$(BIN)/leakboard report leaderboards
	$(BIN)/python -m tests.readme

remake: .venv/installed
	$(BIN)/python leaderboards/remake.py run "$(DRAFTS)" $(SUITES)

publish: .venv/installed
	$(BIN)/python leaderboards/remake.py publish "$(DRAFTS)" $(SUITES)
	$(BIN)/python -m tests.readme

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
