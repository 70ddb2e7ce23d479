# Linux only. BENCH_FLAGS goes to one benchmark, as in make bench-assign BENCH_FLAGS='-units 1000'.
WITH_GOALS := $(addprefix bench-,race pipeline readout query reach assign)
OTHERS := $(addprefix bench-,ingest overload files sinks console recovery growth wide)
OPENSEARCH := .tools/opensearch-3.5.0/libexec/opensearch/bin/opensearch

.PHONY: bench bench-all bench-assign-first bench-pipeline-large bench-readout-large bench-query-large bench-reach-large $(WITH_GOALS) $(OTHERS)

# The benchmarks that have a goal, one at a time, and then the table of those goals.
bench: export BENCH_TABLE := $(CURDIR)/bin/bench.md
bench:
	@mkdir -p bin
	@printf '| Measure | Splitfold | Peer | Ratio | Goal | |\n|---|---|---|---|---|---|\n' >"$$BENCH_TABLE"
	@$(MAKE) --no-print-directory --jobs 1 $(WITH_GOALS)
	@echo && cat "$$BENCH_TABLE"

bench-all: bench
	@$(MAKE) --no-print-directory --jobs 1 bench-assign-first $(OTHERS)

$(WITH_GOALS) $(OTHERS): bench-%:
	go run ./bench/$* $(BENCH_FLAGS)

$(addprefix bench-,pipeline pipeline-large reach assign assign-first ingest overload files sinks recovery): $(KAFKA)
bench-readout bench-query bench-readout-large bench-query-large: $(VENV)
bench-sinks bench-recovery: $(SEAWEEDFS)
bench-reach: $(OPENSEARCH)

$(OPENSEARCH):
	micromamba create --yes --quiet --prefix $(CURDIR)/.tools/opensearch-3.5.0 --override-channels --channel conda-forge opensearch=3.5.0

bench-assign-first:
	go run ./bench/assign -first $(BENCH_FLAGS)

# These need up to 25 GB of temporary disk space or 12 GiB of memory, so make bench-all leaves them out.
bench-pipeline-large:
	go run ./bench/pipeline -events 5000000,50000000 -delay-for 0 $(BENCH_FLAGS)
bench-readout-large:
	go run ./bench/readout -units 20000000 -ingest 0 $(BENCH_FLAGS)
bench-query-large:
	go run ./bench/query -rows 100000000 -events 0 $(BENCH_FLAGS)
bench-reach-large:
	go run ./bench/reach -large -users 84000000 $(BENCH_FLAGS)

include bench/race/targets.mk
