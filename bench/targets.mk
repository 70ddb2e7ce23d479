# Linux only. BENCH_FLAGS goes to one benchmark, as in make bench-assign BENCH_FLAGS='-units 1000'.
WITH_GOALS := $(addprefix bench-,race pipeline readout query reach assign)
OTHERS := $(addprefix bench-,ingest overload files sinks console recovery growth wide)
OPENSEARCH := .tools/opensearch-3.5.0/libexec/opensearch/bin/opensearch

.PHONY: bench bench-all bench-reach-large $(WITH_GOALS) $(OTHERS)

# The benchmarks that have a goal, one at a time, and then the table of those goals.
bench: export BENCH_TABLE := $(CURDIR)/bin/bench.md
bench:
	@mkdir -p bin
	@printf '| Measure | Splitfold | Peer | Ratio | Goal | |\n|---|---|---|---|---|---|\n' >"$$BENCH_TABLE"
	@$(MAKE) --no-print-directory --jobs 1 $(WITH_GOALS)
	@echo && cat "$$BENCH_TABLE"

bench-all: bench
	@$(MAKE) --no-print-directory --jobs 1 $(OTHERS)

$(WITH_GOALS) $(OTHERS): bench-%:
	go run ./bench/$* $(BENCH_FLAGS)

$(addprefix bench-,pipeline reach assign ingest overload files sinks recovery): $(KAFKA)
bench-readout bench-query: $(VENV)
bench-sinks bench-recovery: $(SEAWEEDFS)
bench-reach: $(OPENSEARCH)

$(OPENSEARCH):
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools/opensearch-3.5.0 --override-channels --channel conda-forge opensearch=3.5.0

# This needs 12 GiB of memory, so make bench-all leaves it out.
bench-reach-large:
	go run ./bench/reach -large -users 84000000 $(BENCH_FLAGS)

include bench/race/targets.mk
