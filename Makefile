# make demo, make test and make build need only Go and make.
export CGO_ENABLED ?= 0

GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

.PHONY: build demo test lint fuzz simulate clean

build:
	go build -o bin/splitfold ./cmd/splitfold

demo: build
	bin/splitfold demo

test:
	go test ./...

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

lint: $(GOLANGCI_LINT) lint-python lint-node lint-java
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

# The tables in docs/statistics.md. make test runs fewer experiments.
simulate:
	go test ./internal/stats -run Simulated -v -runs 10000
	go test ./internal/watch -run Simulated -v -runs 1000

include systemtest/targets.mk deploy/targets.mk bench/targets.mk
