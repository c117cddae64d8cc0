"""The inside of a simulated process: unmodified Python, in lock step with its `kernel`.

It goes into a new interpreter before any library does, and replaces only primitives. So CPython's
own `threading`, `asyncio`, `selectors` and `multiprocessing` run on top of it as they are.

Threads, pipes, sockets and forks are real, but nothing ever waits in the real kernel. A call that
would do so hands the turn to another thread, or back to the simulator, which alone moves time.
"""
