"""What became of each message that was sent, against the promise that its queue made."""
