"""A real server that holds somebody's keys, with as much room as a test wants."""

import redis

KEYS = 3000


class Cache(redis.Redis):
    def __init__(self, port):
        super().__init__("127.0.0.1", port, protocol=2)
        self.url = f"redis://127.0.0.1:{port}"
        with self.pipeline(transaction=False) as pipeline:
            for number in range(KEYS):
                pipeline.execute_command("SETEX", f"theirs:{number}", 1000, "x" * 100)
            pipeline.execute()
        # Each command's first use takes memory.
        self.config_set("maxmemory", 0)
        self.is_whole()

    def leave(self, room_bytes, policy="allkeys-lru"):
        self.config_set("maxmemory-policy", policy)
        self.config_set("maxmemory", self.info("memory")["used_memory"] + room_bytes)

    def is_whole(self):
        return (self.dbsize(), self.info("stats")["evicted_keys"]) == (KEYS, 0)
