"""What to send: the syntax of every command, the words that fill it, and whole moves."""
