"""Whether each delayed message came when it was due, and as often as it was scheduled to."""
