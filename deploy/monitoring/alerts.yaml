# Each installation is one job, with "splitfold" in its name. Every process exports the
# figures of the groups, so those are taken by max.
groups:
  - name: splitfold
    rules:
      - alert: SplitfoldProcessDown
        expr: up{job=~".*splitfold.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped: it is down, or refuses the key"
      - alert: SplitfoldDown
        expr: max by (job) (up{job=~".*splitfold.*"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No process can be scraped
      - alert: SplitfoldGone
        # A pod that is gone is no target, and so is not down. The first part names one installation of several.
        expr: |
          group by (job) (max_over_time(up{job=~".*splitfold.*"}[1d])) unless on (job) up
            or on () absent(up{job=~".*splitfold.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: There is no process to scrape
      - alert: SplitfoldNoAPI
        expr: group by (job) (splitfold_process_info) unless on (job) splitfold_process_info{roles=~".*api.*"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No process has the role api, so no request is answered
      - alert: SplitfoldNotReady
        expr: splitfold_ready == 0 and splitfold_kafka_up == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not fully work; its /readyz says why"
      - alert: SplitfoldKafkaAway
        expr: min by (job) (splitfold_kafka_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Kafka does not answer, so records are refused and new units get no variant
      - alert: SplitfoldDataLost
        expr: max by (job, kind) (splitfold_problems{kind=~"lost|rewound|replaced"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Kafka lacks messages that are needed ({{ $labels.kind }}); splitfold status says which"
      - alert: SplitfoldTopicChanged
        expr: max by (job, kind) (splitfold_problems{kind=~"repartitioned|unreplicated|uncompacted"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A topic is {{ $labels.kind }}; splitfold status says which"
      - alert: SplitfoldGapSkipped
        # A process may skip a gap before it is first scraped.
        expr: |
          sum by (job, topic) (
            increase(splitfold_gaps_skipped_total[1h]) > 0
            or splitfold_gaps_skipped_total > 0 unless splitfold_gaps_skipped_total offset 1h > 0
          )
        labels: {severity: critical}
        annotations:
          summary: "Deleted messages of {{ $labels.topic }} were skipped; the dead letters say which"
      - alert: SplitfoldPartitionsUnowned
        expr: max by (job, group) (splitfold_group_unowned_partitions) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} has partitions that no process holds"
      - alert: SplitfoldResultsStale
        expr: max by (job) (splitfold_freshness_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Results are {{ $value | humanizeDuration }} behind"
      - alert: SplitfoldGroupBehind
        expr: max by (job, group) (splitfold_group_delay_seconds) > 900
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.group }} is {{ $value | humanizeDuration }} behind"
      - alert: SplitfoldServiceFailing
        expr: sum by (job, service) (increase(splitfold_service_failures_total[5m])) > 3
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} keeps failing; the log says why"
      - alert: SplitfoldDeadLetters
        expr: max by (job) (rate(splitfold_dead_letters_total[10m])) > 0.01 * sum by (job) (rate(splitfold_intake_rows_total[10m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the records are bad; splitfold dead-letters says why
      - alert: SplitfoldRequestsFailing
        expr: |
          sum by (job, route) (rate(splitfold_http_requests_total{code=~"5..|429"}[5m]))
            > 0.05 * sum by (job, route) (rate(splitfold_http_requests_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of {{ $labels.route }} fail or are pushed back"
      - alert: SplitfoldAssignmentsSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(splitfold_http_request_duration_seconds_bucket{route="POST /v1/assign"}[5m]))) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of assignment calls take more than 100 ms
      - alert: SplitfoldAssignmentsIncomplete
        expr: |
          sum by (job) (rate(splitfold_assignments_incomplete_total[5m]))
            > 0.01 * sum by (job) (rate(splitfold_http_requests_total{route=~"POST /v1/assign|POST /ofrep/.*"}[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of assignment calls cannot enrol their unit
      - alert: SplitfoldExposuresDropped
        expr: sum by (job) (increase(splitfold_exposures_dropped_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: Exposures were dropped while they waited for Kafka
      - alert: SplitfoldCertificateExpiring
        expr: min by (job) (splitfold_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The certificate expires within a week
