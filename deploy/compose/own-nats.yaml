# Uses a NATS of your own in place of the bundled one. docs/deploy.md says what goes in the two folders.
#
#   docker compose --file docker-compose.yml --file deploy/compose/own-nats.yaml up --detach --wait

x-trusted: &trusted
  env_file: [nats/services/env]
  volumes: ["./nats/services:/run/nats:ro"]

services:
  nats: {profiles: [unused]}
  gateway:
    <<: *trusted
    depends_on: {nats: !reset null}
  projector:
    <<: *trusted
    depends_on: {nats: !reset null}
  runner:
    env_file: [nats/runner/env]
    volumes: ["./nats/runner:/run/nats:ro"]
    depends_on: {nats: !reset null}
