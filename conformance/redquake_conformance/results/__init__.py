"""What a search tested, and what it did not."""
