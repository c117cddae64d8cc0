"""Turns stories into recordings, on virtual or real time."""
