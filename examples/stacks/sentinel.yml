# A primary, a replica and three sentinels behind HAProxy, as they are often set up.
# It loses acknowledged writes; sentinel-safer.yml loses fewer.
#
#     redquake chaos txn-single --compose sentinel.yml --entry haproxy:6379

services:
  redis-1:
    image: ${REDIS_IMAGE:-redis:7}
    command: redis-server --protected-mode no --repl-diskless-sync-delay 0
    restart: unless-stopped

  redis-2:
    image: ${REDIS_IMAGE:-redis:7}
    command: redis-server --protected-mode no --repl-diskless-sync-delay 0 --replicaof redis-1 6379
    healthcheck:
      test: redis-cli info replication | grep -q master_link_status:up
      interval: 2s
      retries: 30
    restart: unless-stopped

  sentinel:
    image: ${REDIS_IMAGE:-redis:7}
    # A sentinel rewrites its file, so each takes a copy at its first start.
    command: sh -c 'cp -n /etc/sentinel.conf /tmp/; exec redis-server /tmp/sentinel.conf --sentinel'
    volumes:
      - ./sentinel.conf:/etc/sentinel.conf:ro
    depends_on:
      redis-2:
        condition: service_healthy
    restart: unless-stopped
    deploy:
      replicas: 3

  haproxy:
    image: ${HAPROXY_IMAGE:-haproxy:2.8}
    command: haproxy -f /etc/haproxy.cfg
    volumes:
      - ./haproxy.cfg:/etc/haproxy.cfg:ro
    ports:
      - 127.0.0.1:6379:6379
    depends_on: [redis-1, redis-2]
    restart: unless-stopped
