# The exchange on three nodes, with Kafka and Prometheus. They share one machine here, so this shows how
# a cluster behaves, and survives the loss of a process but not of the host. Make the keys as compose.yaml
# says, and then, in this folder:
#
#   mkdir -m 700 certs
#   docker run --rm --user "$(id -u)" -v "$PWD/certs:/certs" daybook cluster certs --out /certs a b c
#   chmod -R a+rX certs/a certs/b certs/c      # for the containers' user; certs itself keeps others out
#   SIMULATE=true docker compose -f compose.cluster.yaml up -d
#
# The nodes are then at http://127.0.0.1:8081, 8082 and 8083, and Prometheus at http://127.0.0.1:9090.
name: daybook-cluster

x-node: &node
  image: daybook
  command: [serve, --listen, ":8080", --keys, /etc/daybook/keys.toml, "--simulate=${SIMULATE:-false}"]
  # As in compose.yaml, and room for the Raft log.
  mem_limit: 1g
  stop_grace_period: 1m
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-settings: &settings
  DAYBOOK_PEERS: a=a:7000,b=b:7000,c=c:7000
  DAYBOOK_PEER_LISTEN: ":7000"
  DAYBOOK_PEER_CERT: /etc/peers/cert.pem
  DAYBOOK_PEER_KEY: /etc/peers/key.pem
  DAYBOOK_PEER_CA: /etc/peers/ca.pem
  DAYBOOK_KAFKA: kafka:19092
  # Only this machine can reach the ports below. Before you open them up, replace this
  # with DAYBOOK_TLS_CERT and DAYBOOK_TLS_KEY.
  DAYBOOK_ALLOW_PLAIN_HTTP: "true"

x-folder: &folder
  type: bind
  read_only: true
  bind:
    create_host_path: false

services:
  a:
    <<: *node
    environment: {<<: *settings, DAYBOOK_NODE: a}
    ports: ["127.0.0.1:8081:8080"]
    volumes:
      - a:/data
      - {<<: *folder, source: ./keys, target: /etc/daybook}
      - {<<: *folder, source: ./certs/a, target: /etc/peers}

  b:
    <<: *node
    environment: {<<: *settings, DAYBOOK_NODE: b}
    ports: ["127.0.0.1:8082:8080"]
    volumes:
      - b:/data
      - {<<: *folder, source: ./keys, target: /etc/daybook}
      - {<<: *folder, source: ./certs/b, target: /etc/peers}

  c:
    <<: *node
    environment: {<<: *settings, DAYBOOK_NODE: c}
    ports: ["127.0.0.1:8083:8080"]
    volumes:
      - c:/data
      - {<<: *folder, source: ./keys, target: /etc/daybook}
      - {<<: *folder, source: ./certs/c, target: /etc/peers}

  kafka:
    extends: {file: compose.yaml, service: kafka}

  prometheus:
    extends: {file: compose.yaml, service: prometheus}
    volumes:
      - ./prometheus.cluster.yml:/etc/prometheus/prometheus.yml:ro

volumes:
  a:
  b:
  c:
  kafka:
  prometheus:
