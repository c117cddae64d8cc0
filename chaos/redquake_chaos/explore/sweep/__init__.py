"""Tries each allowed fault at each point of a few short stories, and then pairs of faults.

`load` makes the stories, `points` and `places` read their recordings, `faults` lists what can
strike at a point, `strategy` puts all that in order, and `counts` says how far it came.
"""
