"""Scenarios over a user's own code.

defining       what all such scenarios share: systems and faults by name, and checks on them
sources        names a scenario after where it is defined, and finds it again by that name
locks          `lock_scenario`
general        `scenario`, over the user's own operations
"""
