"""The commands that load and call functions."""

LINES = """
    FCALL function_call
    FCALL_RO function_call
    FUNCTION DELETE library_name
    FUNCTION DUMP
    FUNCTION FLUSH [ASYNC|SYNC]
    FUNCTION HELP
    FUNCTION KILL
    FUNCTION LIST {[LIBRARYNAME library_pattern] [WITHCODE]}
    FUNCTION LOAD [REPLACE] library
    FUNCTION RESTORE 'x' [FLUSH|APPEND|REPLACE]
    FUNCTION STATS
"""
