"""Runs unmodified Python on a simulated host: sockets, threads, clocks and randomness included.

process      one client: its threads and tasks, its clock and its randomness
threads      threads that take turns, and the one way in which they wait
shim         puts the stand-ins in place, and takes them away
standing_in  how a stand-in tells a simulated caller from any other
bindings     finds the names by which modules know the originals
watchdog     stops code that never hands control back

The stand-ins themselves are in `clocks`, `chance`, `concurrency`, `private` and `sockets`.
"""
