"""The designs under test, as people write them. Each lock mends the flaw of the one before:

lock_setnx_expire      two commands to take it
lock_plain_delete      one command to take it, but anyone can release it
lock_get_then_delete   only its owner releases it, but in two commands
lock_token             one step to take it, and one to release it
"""
