# make demo, make test and make build need only Go and make.
export CGO_ENABLED ?= 0

GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

.PHONY: build demo test lint fuzz clean

build:
	go build -o bin/splitfold ./cmd/splitfold

demo: build
	bin/splitfold demo

test:
	go test ./...

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

lint: $(GOLANGCI_LINT) lint-python lint-node
	$(GOLANGCI_LINT) run
	go mod tidy -diff

# Every fuzz test in turn. make test runs only their seeds.
FUZZTIME ?= 20s
fuzz:
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test -run='^$$' -fuzz="^$$name$$" -fuzztime=$(FUZZTIME) "$$(dirname "$$file")" || exit 1; \
	done

clean:
	rm -rf bin dist .tools

include systemtest/targets.mk deploy/targets.mk

# Linux only. BENCH_FLAGS goes to one benchmark, as in make bench-assign BENCH_FLAGS='-units 1000'.
.PHONY: bench bench-pipeline bench-assign
bench: bench-pipeline bench-assign

bench-pipeline: $(KAFKA)
	go run ./bench/pipeline $(BENCH_FLAGS)

bench-assign: $(KAFKA)
	go run ./bench/assign $(BENCH_FLAGS)

.PHONY: bench-ingest
bench: bench-ingest
bench-ingest: $(KAFKA)
	go run ./bench/ingest $(BENCH_FLAGS)

.PHONY: bench-readout simulate
bench: bench-readout
bench-readout: $(VENV)
	go run ./bench/readout $(BENCH_FLAGS)

# The tables in docs/statistics.md. make test runs fewer experiments.
simulate:
	go test ./internal/stats -run Simulated -v -runs 10000
	go test ./internal/watch -run Simulated -v -runs 1000

.PHONY: bench-sinks
bench: bench-sinks
bench-sinks: $(KAFKA) $(SEAWEEDFS)
	go run ./bench/sinks $(BENCH_FLAGS)

.PHONY: bench-query
bench: bench-query
bench-query: $(VENV)
	go run ./bench/query $(BENCH_FLAGS)

OPENSEARCH := .tools/opensearch-3.5.0/libexec/opensearch/bin/opensearch
$(OPENSEARCH):
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools/opensearch-3.5.0 --override-channels --channel conda-forge opensearch=3.5.0

# The large run needs 12 GiB of memory, so make bench leaves it out.
.PHONY: bench-reach bench-reach-large
bench: bench-reach
bench-reach: $(KAFKA) $(OPENSEARCH)
	go run ./bench/reach $(BENCH_FLAGS)

bench-reach-large:
	go run ./bench/reach -large -users 84000000 $(BENCH_FLAGS)

.PHONY: bench-files
bench: bench-files
bench-files: $(KAFKA)
	go run ./bench/files $(BENCH_FLAGS)

.PHONY: bench-growth
bench: bench-growth
bench-growth:
	go run ./bench/growth $(BENCH_FLAGS)

.PHONY: bench-recovery
bench: bench-recovery
bench-recovery: $(KAFKA) $(SEAWEEDFS)
	go run ./bench/recovery $(BENCH_FLAGS)

.PHONY: bench-overload
bench: bench-overload
bench-overload: $(KAFKA)
	go run ./bench/overload $(BENCH_FLAGS)
	go test ./internal/api -run '^$$' -bench Exchange

.PHONY: bench-console
bench: bench-console
bench-console:
	go run ./bench/console $(BENCH_FLAGS)
