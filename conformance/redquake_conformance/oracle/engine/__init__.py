"""The engine as an oracle. Nothing here sends a command."""
