"""Turns results into terminal output, HTML, JUnit and Markdown."""
