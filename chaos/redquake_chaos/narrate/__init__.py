"""Turns a recording into sentences."""
