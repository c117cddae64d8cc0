"""Tries each allowed fault at each point of a few short stories, and then pairs of faults.

`load` makes the stories, `points` reads their recordings, `faults` lists what can strike at a
point, and `strategy` puts all that in order and keeps count.
"""
