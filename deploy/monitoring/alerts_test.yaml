# Each alert is shown at a time when it must be quiet, and at one when it must fire.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="splitfold",instance="a"}', values: 1x9 0x20}
      - {series: 'up{job="splitfold",instance="b"}', values: 1x30}
    alert_rule_test:
      - {alertname: SplitfoldProcessDown, eval_time: 12m}
      - alertname: SplitfoldProcessDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: warning, instance: a}
            exp_annotations: {summary: "a cannot be scraped: it is down, or refuses the key"}
  - interval: 1m
    input_series:
      - {series: 'up{job="splitfold",instance="a"}', values: 0x30}
      - {series: 'up{job="splitfold",instance="b"}', values: 1x9 0x20}
    alert_rule_test:
      - {alertname: SplitfoldDown, eval_time: 9m}
      - alertname: SplitfoldDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: critical}
            exp_annotations: {summary: "No process can be scraped"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_ready{job="splitfold",instance="a"}', values: 0x40}
      - {series: 'splitfold_kafka_up{job="splitfold",instance="a"}', values: 0x14 1x25}
    alert_rule_test:
      - {alertname: SplitfoldNotReady, eval_time: 14m}
      - alertname: SplitfoldNotReady
        eval_time: 26m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: warning, instance: a}
            exp_annotations: {summary: "a does not fully work; its /readyz says why"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_kafka_up{job="splitfold",instance="a"}', values: 1 0 1x7 0x20}
    alert_rule_test:
      - {alertname: SplitfoldKafkaAway, eval_time: 5m}
      - alertname: SplitfoldKafkaAway
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: critical}
            exp_annotations: {summary: "Kafka does not answer, so records are refused and new units get no variant"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_problems{job="splitfold",instance="a",kind="lost"}', values: 0x9 1x9}
      - {series: 'splitfold_problems{job="splitfold",instance="a",kind="repartitioned"}', values: 1x19}
    alert_rule_test:
      - {alertname: SplitfoldDataLost, eval_time: 9m}
      - alertname: SplitfoldDataLost
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: critical, kind: lost}
            exp_annotations: {summary: "Kafka lacks messages that are needed (lost); splitfold status says which"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_problems{job="splitfold",instance="a",kind="repartitioned"}', values: 0x9 1x20}
    alert_rule_test:
      - {alertname: SplitfoldTopicChanged, eval_time: 15m}
      - alertname: SplitfoldTopicChanged
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: warning, kind: repartitioned}
            exp_annotations: {summary: "A topic is repartitioned; splitfold status says which"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_gaps_skipped_total{job="splitfold",instance="a",topic="t"}', values: 1x90}
    alert_rule_test:
      - {alertname: SplitfoldGapSkipped, eval_time: 80m}
      - alertname: SplitfoldGapSkipped
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: critical, topic: t}
            exp_annotations: {summary: "Deleted messages of t were skipped; the dead letters say which"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_group_unowned_partitions{job="splitfold",instance="a",group="g"}', values: 8 8 0x7 2x20}
    alert_rule_test:
      - {alertname: SplitfoldPartitionsUnowned, eval_time: 6m}
      - alertname: SplitfoldPartitionsUnowned
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: critical, group: g}
            exp_annotations: {summary: "g has partitions that no process holds"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_freshness_seconds{job="splitfold",instance="a"}', values: 2x9 120x20}
      - {series: 'splitfold_freshness_seconds{job="splitfold",instance="b"}', values: 0x30}
    alert_rule_test:
      - {alertname: SplitfoldResultsStale, eval_time: 12m}
      - alertname: SplitfoldResultsStale
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: warning}
            exp_annotations: {summary: "Results are 2m 0s behind"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_group_delay_seconds{job="splitfold",instance="a",group="g"}', values: 0+60x30}
    alert_rule_test:
      - {alertname: SplitfoldGroupBehind, eval_time: 15m}
      - alertname: SplitfoldGroupBehind
        eval_time: 22m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: critical, group: g}
            exp_annotations: {summary: "g is 22m 0s behind"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_service_failures_total{job="splitfold",instance="a",service="parquet"}', values: 0 9x18 9+12x20}
    alert_rule_test:
      - {alertname: SplitfoldServiceFailing, eval_time: 19m}
      - alertname: SplitfoldServiceFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: warning, service: parquet}
            exp_annotations: {summary: "parquet keeps failing; the log says why"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_dead_letters_total{job="splitfold",instance="a"}', values: 0+6x29 200+100x30}
      - {series: 'splitfold_dead_letters_total{job="splitfold",instance="b"}', values: 0+6x29 200+100x30}
      - {series: 'splitfold_intake_rows_total{job="splitfold",instance="a"}', values: 0+500x60}
      - {series: 'splitfold_intake_rows_total{job="splitfold",instance="b"}', values: 0+500x60}
    alert_rule_test:
      - {alertname: SplitfoldDeadLetters, eval_time: 29m}
      - alertname: SplitfoldDeadLetters
        eval_time: 55m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: warning}
            exp_annotations: {summary: "Over 1% of the records are bad; splitfold dead-letters says why"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_http_requests_total{job="splitfold",route="r",code="200"}', values: 0+100x40}
      - {series: 'splitfold_http_requests_total{job="splitfold",route="r",code="400"}', values: 0+100x40}
      - {series: 'splitfold_http_requests_total{job="splitfold",route="r",code="503"}', values: 0x19 50+50x20}
    alert_rule_test:
      - {alertname: SplitfoldRequestsFailing, eval_time: 19m}
      - alertname: SplitfoldRequestsFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: warning, route: r}
            exp_annotations: {summary: "Over 5% of r fail or are pushed back"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_http_request_duration_seconds_bucket{job="splitfold",route="POST /v1/assign",le="0.1"}', values: 0+100x19 1990+90x20}
      - {series: 'splitfold_http_request_duration_seconds_bucket{job="splitfold",route="POST /v1/assign",le="1"}', values: 0+100x40}
      - {series: 'splitfold_http_request_duration_seconds_bucket{job="splitfold",route="POST /v1/assign",le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: SplitfoldAssignmentsSlow, eval_time: 19m}
      - alertname: SplitfoldAssignmentsSlow
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: warning}
            exp_annotations: {summary: "Over 1% of assignment calls take more than 100 ms"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_assignments_incomplete_total{job="splitfold",instance="a"}', values: 0+1x19 100+100x20}
      - {series: 'splitfold_http_requests_total{job="splitfold",route="POST /v1/assign"}', values: 0+1000x40}
    alert_rule_test:
      - {alertname: SplitfoldAssignmentsIncomplete, eval_time: 19m}
      - alertname: SplitfoldAssignmentsIncomplete
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: critical}
            exp_annotations: {summary: "Over 1% of assignment calls cannot enrol their unit"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_exposures_dropped_total{job="splitfold",instance="a"}', values: 0x9 5x20}
    alert_rule_test:
      - {alertname: SplitfoldExposuresDropped, eval_time: 9m}
      - alertname: SplitfoldExposuresDropped
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: critical}
            exp_annotations: {summary: "Exposures were dropped while they waited for Kafka"}
  - interval: 1m
    input_series:
      - {series: 'splitfold_certificate_expiry_timestamp_seconds{job="splitfold",instance="a"}', values: 612000x200}
    alert_rule_test:
      - {alertname: SplitfoldCertificateExpiring, eval_time: 110m}
      - alertname: SplitfoldCertificateExpiring
        eval_time: 190m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: warning}
            exp_annotations: {summary: "The certificate expires within a week"}
  - interval: 1m
    input_series:
      - {series: 'up{job="splitfold",instance="a"}', values: 1x9 stale}
      - {series: 'up{job="splitfold-staging",instance="b"}', values: 1x30}
    alert_rule_test:
      - {alertname: SplitfoldGone, eval_time: 9m}
      - alertname: SplitfoldGone
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: critical}
            exp_annotations: {summary: There is no process to scrape}
  - interval: 1m
    input_series:
      - {series: 'up{job="other",instance="a"}', values: 1x9}
    alert_rule_test:
      - alertname: SplitfoldGone
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: There is no process to scrape}
  - interval: 1m
    input_series:
      - {series: 'splitfold_process_info{job="splitfold",instance="a",roles="api,intake"}', values: 1x9 stale}
      - {series: 'splitfold_process_info{job="splitfold",instance="b",roles="fold"}', values: 1x30}
    alert_rule_test:
      - {alertname: SplitfoldNoAPI, eval_time: 9m}
      - alertname: SplitfoldNoAPI
        eval_time: 13m
        exp_alerts:
          - exp_labels: {job: splitfold, severity: critical}
            exp_annotations: {summary: "No process has the role api, so no request is answered"}
