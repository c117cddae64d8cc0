# docker compose run --rm chaos              a lock, a transaction and a resharding scenario
# docker compose run --rm chaos NAME..       other scenarios, with any option of `redquake chaos`
# docker compose run --rm replay STORY
#
# The report is left in redquake-report/, and the exit code is the verdict.

x-redquake: &redquake
  build:
    context: .
    args:
      REDQUAKE_BASE_IMAGE: ${REDQUAKE_BASE_IMAGE:-python:3.12-slim}
  # Each play makes an internal network, and this container joins it. Compose need leave none.
  network_mode: bridge
  working_dir: /project
  volumes:
    - .:/project
    - ${DOCKER_SOCKET:-/var/run/docker.sock}:/var/run/docker.sock
  stop_grace_period: 1m
  # It runs as the owner of this folder, so that the report is theirs.
  entrypoint:
    - sh
    - -c
    - >-
      exec setpriv --reuid "$$(stat -c %u .)" --regid "$$(stat -c %g .)"
      --groups "$$(stat -c %g /var/run/docker.sock)"
      env HOME=/tmp redquake "$$SUBCOMMAND" --on docker "$$@"
    - redquake

services:
  chaos:
    <<: *redquake
    environment:
      SUBCOMMAND: chaos
    command: [lock-service, txn-proxy, reshard-cluster, --runs=6, --seed=1]

  replay:
    <<: *redquake
    environment:
      SUBCOMMAND: replay
    profiles: [replay]
