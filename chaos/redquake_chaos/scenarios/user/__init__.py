"""Scenarios over a user's own code.

actor          the one seam through which that code is called, in any world
sim_guest      its implementation in the simulation
client_env     the `env` that the user's factory gets
errors         which exceptions a fault explains, and how the others are shown
defining       what all such scenarios share: systems and faults by name, and checks on them
sources        names a scenario after where it is defined, and finds it again by that name
locks          `lock_scenario`
general        `scenario`, over the user's own operations
"""
