"""What tests ask of a real cluster, by way of redis-py."""

import redis


def on_each(urls, *command):
    replies = []
    for url in urls:
        with redis.Redis.from_url(url) as client:
            client.response_callbacks.clear()
            replies.append(client.execute_command(*command))
    return replies


def slots_seen(urls):
    """Each node's view of the slots, with any that it has open."""
    return [
        sorted((line.split()[0], line.split()[8:]) for line in nodes.splitlines())
        for nodes in on_each(urls, "CLUSTER", "NODES")
    ]


def move_slot(urls, slot, source, destination):
    """As an operator would."""
    ids = on_each(urls, "CLUSTER", "MYID")
    here, there = urls[source : source + 1], urls[destination : destination + 1]
    on_each(there, "CLUSTER", "SETSLOT", slot, "IMPORTING", ids[source])
    on_each(here, "CLUSTER", "SETSLOT", slot, "MIGRATING", ids[destination])
    port = there[0].rpartition(":")[2]
    while keys := on_each(here, "CLUSTER", "GETKEYSINSLOT", slot, 100)[0]:
        on_each(here, "MIGRATE", "127.0.0.1", port, "", 0, 5000, "KEYS", *keys)
    on_each([*there, *here], "CLUSTER", "SETSLOT", slot, "NODE", ids[destination])
