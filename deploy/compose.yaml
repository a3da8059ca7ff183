# Three brokers on one machine, for development: docker compose --file deploy/compose.yaml up --wait
#
# Programs on the host bootstrap from localhost:9092, and containers on this network from broker-1:19092.
# Nothing here asks for credentials, so ports are published on loopback only.

name: troupe

x-broker: &broker
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  command:
    - serve
    - --data-dir=/var/lib/troupe
    - --listen=HOST://0.0.0.0:9092,CONTAINERS://0.0.0.0:19092
    - --bus=0.0.0.0:4292
    - --http=0.0.0.0:9680
    - --peers=1=broker-1:4292,2=broker-2:4292,3=broker-3:4292
    - --insecure
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9680/syncz"]
    interval: 2s
    start_period: 1m
  # A broker that has been removed from its cluster exits with 0, and stays down.
  restart: on-failure
  stop_grace_period: 2m
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  broker-1:
    <<: *broker
    environment:
      TROUPE_ID: "1"
      TROUPE_ADVERTISE: HOST://localhost:9092,CONTAINERS://broker-1:19092
    ports: ["127.0.0.1:9092:9092", "127.0.0.1:9680:9680"]
    volumes: ["data-1:/var/lib/troupe"]

  broker-2:
    <<: *broker
    environment:
      TROUPE_ID: "2"
      TROUPE_ADVERTISE: HOST://localhost:9093,CONTAINERS://broker-2:19092
    ports: ["127.0.0.1:9093:9092", "127.0.0.1:9681:9680"]
    volumes: ["data-2:/var/lib/troupe"]

  broker-3:
    <<: *broker
    environment:
      TROUPE_ID: "3"
      TROUPE_ADVERTISE: HOST://localhost:9094,CONTAINERS://broker-3:19092
    ports: ["127.0.0.1:9094:9092", "127.0.0.1:9682:9680"]
    volumes: ["data-3:/var/lib/troupe"]

volumes:
  data-1:
  data-2:
  data-3:
