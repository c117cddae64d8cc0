"""The `sim` world: every host in one process, on virtual time, and the same on every run.

scheduler   one clock and one queue of callbacks for the whole world
loop        each host's own asyncio loop on that scheduler; it can pause and die
link        latency and cuts between two hosts, and ordered bytes across them
connection  TCP as asyncio's transports show it
network     who listens where, and who is connected
disk        files that know what was synced, and so what a power loss takes
machine     what outlasts a node's process: its disk and its clock
programs/   how each kind of node starts
faults      what each fault does to hosts and links
"""
