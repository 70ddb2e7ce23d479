# make test-system also needs Java 17, Maven, Python 3 with venv, Node.js 20 with npm, kcat,
# Chromium, micromamba and the PostgreSQL server.
KAFKA := .tools/kafka/.complete
SEAWEEDFS := .tools/seaweedfs/bin/weed
VENV := .tools/venv/.complete
NODE := .tools/node/.complete
WEB := .tools/web/.complete
PYTHON_FILES = $(shell find . -name '.?*' -prune -o -name '*.py' -print)

.PHONY: test-system lint-python lint-node

$(KAFKA): systemtest/kafka/pom.xml
	rm -rf $(@D)
	mvn --batch-mode --quiet --file $< dependency:copy-dependencies -DoutputDirectory=$(CURDIR)/$(@D)
	touch $@

$(VENV): systemtest/python/requirements.txt
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

$(NODE): systemtest/node/package.json
$(WEB): systemtest/browser/package.json
$(NODE) $(WEB):
	mkdir -p $(@D)
	cp $^ $(@D)
	npm install --prefix $(@D) --silent --no-package-lock --ignore-scripts --no-audit --no-fund
	touch $@

$(SEAWEEDFS):
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools/seaweedfs --override-channels --channel conda-forge seaweedfs=4.18

# SYSTEM_FLAGS goes to go test, as in SYSTEM_FLAGS='-v -run TestAnyArrival/kafka'.
test-system: $(KAFKA) $(VENV) $(NODE) $(WEB) $(SEAWEEDFS)
	go test -tags system -count 1 -timeout 20m ./systemtest/... $(SYSTEM_FLAGS)

lint-node: $(NODE) $(WEB)
	.tools/node/node_modules/.bin/biome ci --error-on-warnings systemtest/node
	cd internal/console && ../../.tools/node/node_modules/.bin/biome ci --error-on-warnings static
	.tools/web/node_modules/.bin/tsc --project internal/console

lint-python: $(VENV)
	.tools/venv/bin/ruff check --no-cache $(PYTHON_FILES)
	.tools/venv/bin/ruff format --no-cache --diff $(PYTHON_FILES)
	.tools/venv/bin/mypy --strict --cache-dir .tools/mypy $(PYTHON_FILES)

# make test-system strikes once with each kind of fault. SPLITFOLD_TEST_SEED picks other faults and records.
FAULTS ?= 100
.PHONY: chaos
chaos: $(KAFKA) $(SEAWEEDFS)
	go test -tags system -count 1 -timeout 3h -v -run '^TestChaos$$' ./systemtest -faults $(FAULTS)

# make test, and one short run of chaos, with the servers built for the race detector too. It needs a C compiler.
.PHONY: race
race: export CGO_ENABLED = 1
race: export GOFLAGS += -race
race: export GORACE = halt_on_error=1
race: $(KAFKA) $(SEAWEEDFS)
	go test -timeout 1h ./...
	go test -tags system -count 1 -timeout 1h -run '^(TestChaos|TestAnyProcessAnswers.*)$$' ./systemtest
