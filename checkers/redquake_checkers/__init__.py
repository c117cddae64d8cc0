"""Gives verdicts on histories."""
