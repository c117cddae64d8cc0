# Overrides for sentinel.yml. Every write is on disk before it is acknowledged, and a primary
# that has not heard from a replica for a second refuses writes. That needs a second replica,
# or no write would be taken while one server is down.
#
#     redquake chaos txn-single --compose sentinel.yml --compose sentinel-safer.yml \
#         --entry haproxy:6379

x-replica: &replica
  image: ${REDIS_IMAGE:-redis:7}
  command: redis-server /etc/safer.conf --replicaof redis-1 6379
  volumes:
    - ./safer.conf:/etc/safer.conf:ro
  restart: unless-stopped

services:
  redis-1:
    <<: *replica
    command: redis-server /etc/safer.conf
  redis-2: *replica
  redis-3: *replica
