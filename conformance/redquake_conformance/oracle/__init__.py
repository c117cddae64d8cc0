"""What Redis would have answered, and whether a reply could be that."""
