"""How to make a small key of the type that each group works on. `@` stands for the key."""

FIXTURES = {
    "string": ["SET @ 1"],
    "generic": ["RPUSH @ 1 2"],
    "bitmap": ["SET @ 1"],
    "hyperloglog": ["PFADD @ a"],
    "list": ["RPUSH @ a b"],
    "hash": ["HSET @ a 1"],
    "set": ["SADD @ a b"],
    "sorted-set": ["ZADD @ 0 a 0 b"],
    "geo": ["GEOADD @ 13 38 a 15 37 b 14 37 c 14 38 d"],
    "stream": ["XADD @ 1-1 a 1", "XGROUP CREATE @ g1 0", "XGROUP CREATE @ g2 0"],
}
