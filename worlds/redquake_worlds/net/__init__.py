"""The network and its faults, which every world shares."""
