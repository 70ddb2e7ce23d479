# Values that use every part of the chart. image, secret, bucket, warehouse and kafka.brokers are required.
image: {repository: registry.example.com/splitfold, tag: v1.0.0}
secret: splitfold
bucket: s3://acme-data/splitfold/bucket
warehouse: s3://acme-data/splitfold/warehouse
kafka:
  brokers: [kafka-0.kafka:9093, kafka-1.kafka:9093, kafka-2.kafka:9093]
  sasl: scram-sha-512
  caSecret: kafka-ca
  certificateSecret: splitfold-kafka
tls: {secret: splitfold-tls, privateCA: true, serverName: splitfold.example.com}
settings: {shards: 16, query-memory: 2147483648, webhook-allow: [10.1.0.0/16, 10.2.0.0/16]}
roles:
  fold:
    settings: {standby: true}
    autoscaling: {max: 16}
monitoring: {enabled: true, keySecret: splitfold-metrics}
autoscaling: {enabled: true, prometheus: "http://prometheus-operated.monitoring:9090"}
