"""The `docker` world: each node is a container, and a packet filter cuts its links."""
