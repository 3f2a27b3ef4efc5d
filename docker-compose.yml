# A stack to try Offkilter on: `docker compose up` prints the incidents of a simulated pump fleet.
#   console     http://127.0.0.1:8050      Prometheus  http://127.0.0.1:9090
#   Grafana     http://127.0.0.1:3000      Kafka       127.0.0.1:9092
name: offkilter

x-offkilter: &offkilter
  build: {context: ., target: cpu}
  read_only: true
  tmpfs: ["/tmp:mode=1777"]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: on-failure
  environment:
    OFFKILTER_BROKERS: kafka:19092
  depends_on:
    kafka: {condition: service_healthy}

services:
  kafka:
    image: apache/kafka:4.2.1
    attach: false
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://:19092,OUTSIDE://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,OUTSIDE://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,OUTSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      interval: 10s
      timeout: 20s
      start_period: 60s

  worker:
    <<: *offkilter
    command: [run, --model, /model]
    volumes: ["./pipeline/offkilter/demo/model:/model:ro"]
    stop_grace_period: 60s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz')"]
      interval: 5s
      start_period: 120s

  fleet:
    <<: *offkilter
    init: true  # passes on the signal to stop
    entrypoint: [python, -m, offkilter.demo.rounds]

  incidents:
    <<: *offkilter
    init: true
    command: [watch]

  console:
    <<: *offkilter
    init: true
    command: [console, --host, 0.0.0.0, --port, "8050"]
    ports: ["127.0.0.1:8050:8050"]
    depends_on:
      worker: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    attach: false
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./deploy/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./helm/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro

  grafana:
    image: grafana/grafana:12.1.0
    attach: false
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"  # as a viewer, with no way to log in
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/offkilter.json
    volumes:
      - ./deploy/grafana/datasources.yaml:/etc/grafana/provisioning/datasources/offkilter.yaml:ro
      - ./deploy/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/offkilter.yaml:ro
      - ./helm/files/dashboard.json:/etc/grafana/dashboards/offkilter.json:ro
