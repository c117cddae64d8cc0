"""The lock service's Python client, for asyncio and for threads."""
