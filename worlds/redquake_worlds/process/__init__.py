"""What every world of real nodes shares.

It is the simulation's network and nemesis, run on the real clock, so a fault means the same in
both. Each real node has a host in that network, which passes bytes to and from the node's sockets.
A `Backend` says where the nodes run.
"""
