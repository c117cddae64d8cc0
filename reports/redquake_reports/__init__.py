"""Turns results into terminal output, HTML and JUnit."""
