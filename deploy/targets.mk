# Release archives, and the checks of what is in deploy/.
.PHONY: dist lint-deploy vuln

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo unknown)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST ?= dist
DIST_FLAGS ?= -trimpath
# The standard library is part of a release, so this is the Go that make vuln checks too. local is the one installed.
RELEASE_GO ?= go1.27.3

dist:
	mkdir -p $(DIST)
	rm -rf $(DIST)/splitfold_* $(DIST)/SHA256SUMS
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; name=splitfold_$(VERSION)_$${os}_$$arch; \
		GOTOOLCHAIN=$(RELEASE_GO) GOOS=$$os GOARCH=$$arch go build $(DIST_FLAGS) -o $(DIST)/$$name/splitfold \
			-ldflags '-s -w -X github.com/splitfold/splitfold/internal/release.version=$(VERSION)' ./cmd/splitfold; \
		cp -RL README.md docs examples deploy $(DIST)/$$name; \
		rm $(DIST)/$$name/deploy/targets.mk $(DIST)/$$name/deploy/Dockerfile $(DIST)/$$name/deploy/compose.yaml; \
		tar -C $(DIST) -czf $(DIST)/$$name.tar.gz $$name; \
		rm -r $(DIST)/$$name; \
	done
	cd $(DIST) && shasum -a 256 splitfold_*.tar.gz >SHA256SUMS

HELM := .tools/deploy/bin/helm
$(HELM):
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools/deploy --override-channels --channel conda-forge kubernetes-helm=4.2.0 docker-compose=5.5.1

# Installing Debian's package would also start a server, so it is only unpacked.
PROMTOOL := .tools/prometheus/usr/bin/promtool
$(PROMTOOL):
	mkdir -p .tools/prometheus
	cd .tools/prometheus && apt-get download --quiet prometheus && dpkg-deb --extract prometheus_*.deb . && rm prometheus_*.deb

lint: lint-deploy
test-system: $(HELM) $(PROMTOOL)

# The system tests check the rest against the real binary.
lint-deploy: $(HELM) $(PROMTOOL)
	$(HELM) lint --strict deploy/helm/splitfold --values deploy/helm/example.yaml
	SPLITFOLD_ADMIN_KEY=unused .tools/deploy/bin/docker-compose --file deploy/compose.yaml config --quiet
	$(PROMTOOL) check rules --lint-fatal deploy/monitoring/alerts.yaml
	$(PROMTOOL) test rules deploy/monitoring/alerts_test.yaml

GOVULNCHECK := .tools/govulncheck-v1.10.0/govulncheck
$(GOVULNCHECK):
	GOBIN=$(CURDIR)/$(@D) go install golang.org/x/vuln/cmd/govulncheck@v1.10.0

# It checks the binary of a release. Where only a module proxy is reached, VULN_SNAPSHOT names
# a version of the database's own module.
vuln: $(GOVULNCHECK)
	GOTOOLCHAIN=$(RELEASE_GO) go build $(DIST_FLAGS) -o bin/splitfold-checked ./cmd/splitfold
ifdef VULN_SNAPSHOT
	go mod download golang.org/x/vulndb@$(VULN_SNAPSHOT)
	$(GOVULNCHECK) -mode binary -db file://$$(go list -m -f '{{.Dir}}' golang.org/x/vulndb@$(VULN_SNAPSHOT))/data/osv bin/splitfold-checked
else
	$(GOVULNCHECK) -mode binary bin/splitfold-checked
endif
