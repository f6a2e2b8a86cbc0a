# The exchange, one Kafka node and Prometheus, on one machine. In this folder:
#
#   docker compose build
#   mkdir keys
#   docker run --rm daybook key --operator >> keys/keys.toml    # shows your token once
#   docker run --rm daybook key --metrics >> keys/keys.toml 2> keys/metrics.token
#   chmod -R a+rX keys                                          # hashes, and a token that only reads metrics
#   SIMULATE=true docker compose up -d                          # or without, for an empty market
#
# The console is then at http://127.0.0.1:8080, and Prometheus at http://127.0.0.1:9090.
# After editing keys/keys.toml, run: docker compose kill --signal HUP daybook
name: daybook

services:
  daybook:
    image: daybook
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [serve, --listen, ":8080", --keys, /etc/daybook/keys.toml, "--simulate=${SIMULATE:-false}"]
    environment:
      # It does not depend on kafka, since it trades while Kafka is down.
      DAYBOOK_KAFKA: kafka:19092
      # Only this machine can reach the port below. Before you open it up, replace this
      # with DAYBOOK_TLS_CERT and DAYBOOK_TLS_KEY.
      DAYBOOK_ALLOW_PLAIN_HTTP: "true"
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - journal:/data
      # A folder is mounted, because an editor replaces the file that it saves, and the
      # mount of a single file would go on showing the old keys.
      - type: bind
        source: ./keys
        target: /etc/daybook
        read_only: true
        bind:
          create_host_path: false
    # What docs/operations.md asks for with the million open orders that the exchange allows
    # unless set, and with clients that fill every limit. The rest is for socket buffers.
    mem_limit: 896m
    # Time for the shutdown snapshot of that many.
    stop_grace_period: 1m
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]

  kafka:
    image: apache/kafka:4.1.1
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:19093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      # INSIDE is for the other containers, and HOST for consumers on this machine.
      KAFKA_LISTENERS: INSIDE://:19092,HOST://:9092,CONTROLLER://localhost:19093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_NUM_PARTITIONS: 4
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      # With no replica, only an fsync makes an acknowledgement survive a power cut.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_HEAP_OPTS: -Xms256m -Xmx512m
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    mem_limit: 1g
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./alerts.yml:/etc/prometheus/alerts.yml:ro
      - type: bind
        source: ./keys/metrics.token
        target: /etc/prometheus/metrics.token
        read_only: true
        bind:
          create_host_path: false
      - prometheus:/prometheus
    mem_limit: 512m
    restart: unless-stopped

volumes:
  journal:
  kafka:
  prometheus:
