"""The `sim` world: every host in one process, on virtual time, and the same on every run.

scheduler   one clock and one queue of callbacks for the whole world
loop        each host's own asyncio loop on that scheduler; it can pause and die
link        latency and cuts between two hosts, and ordered bytes across them
connection  TCP as asyncio's transports show it
network     who listens where, and who is connected
faults      what each fault does to hosts and links
"""
