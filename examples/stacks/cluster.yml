# Three primaries and three replicas, and a job that joins them.
#
#     redquake chaos txn-single --compose cluster.yml --entry node:6379

services:
  node:
    image: ${REDIS_IMAGE:-redis:7}
    command: >
      redis-server --protected-mode no --appendonly yes --repl-diskless-sync-delay 0
      --cluster-enabled yes --cluster-node-timeout 2000
    healthcheck:
      test: redis-cli ping
      interval: 2s
      retries: 30
    deploy:
      replicas: 6

  create:
    image: ${REDIS_IMAGE:-redis:7}
    command: >
      sh -c 'redis-cli --cluster create --cluster-replicas 1 --cluster-yes
      $$(getent hosts node | sed "s/ .*/:6379/")'
    depends_on:
      node:
        condition: service_healthy
