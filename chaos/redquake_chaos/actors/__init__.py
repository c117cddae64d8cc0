"""What a client runs on: its connections, and a user's code."""
