# Splitfold on one Kafka broker, for one machine:
#   export SPLITFOLD_ADMIN_KEY=$(openssl rand -hex 16)
#   docker compose --file deploy/compose.yaml up --build
name: splitfold

services:
  splitfold:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    # Kafka knows a process by its host's name, and a restart under the same name waits for nothing.
    hostname: splitfold
    environment:
      SPLITFOLD_BROKERS: kafka:19092
      SPLITFOLD_ADMIN_KEY: ${SPLITFOLD_ADMIN_KEY:?set it to a long random secret}
    ports: ["127.0.0.1:7420:7420"]
    volumes: ["splitfold:/data"]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      test: [CMD, splitfold, status]
      interval: 15s
      start_period: 1m
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 1m
    restart: unless-stopped

  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      # No other broker has a copy, so only the disk makes a write survive a power cut.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    # It has no login, so its port is not published. To produce from this machine:
    # ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "localhost:19092"]
      interval: 15s
      timeout: 15s
      start_period: 1m
    restart: unless-stopped

volumes:
  splitfold:
  kafka:
