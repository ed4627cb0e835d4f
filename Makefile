# Every target works on the Postgres that PG_CONFIG names, and first installs what it lacks.
# docs/install.md describes them.

PYTHON = build/venv/bin/python -X utf8
PYTEST = $(PYTHON) -m pytest --numprocesses=auto --maxprocesses=8 --dist=worksteal

# These reach the recipes through the environment, so that no character in them is syntax.
override FILE := $(value FILE)
override QUERY := $(value QUERY)
export FILE QUERY

.PHONY: all install package demo web test test-engine test-sql test-package lint bench clean
.NOTPARALLEL: # two runs of apt would collide

all:
	@scripts/setup build
	@scripts/build release

install:
	@scripts/setup build
	@bundle=$$(scripts/build release) && "$$bundle/install"

package:
	@scripts/setup build package
	@scripts/package

demo:
	@scripts/setup build demo $(if $(FILE),,manual)
	@scripts/sandbox release $(PYTHON) -m demo \
		$(if $(FILE),--file="$$FILE") $(if $(QUERY),--query="$$QUERY") $(ARGS)

web:
	@scripts/setup build demo manual
	@scripts/sandbox release $(PYTHON) -m demo --web

test: test-engine test-sql

test-engine:
	@scripts/setup compiler
	PROPTEST_RNG_SEED=$(or $(SEED),1) cargo test --locked

test-sql:
	@scripts/setup build manual test
	scripts/sandbox test $(PYTEST) $(ARGS)

test-package: package
	@scripts/setup manual test
	scripts/sandbox package $(PYTEST) -m release $(ARGS)

lint:
	@scripts/setup build lint
	scripts/lint

bench:
	@scripts/setup build bench
	scripts/sandbox release $(PYTHON) -m bench run --corpus "$(CORPUS)" --queries "$(QUERIES)" $(ARGS)
	$(PYTHON) -m bench report

clean:
	rm -rf build dist target
