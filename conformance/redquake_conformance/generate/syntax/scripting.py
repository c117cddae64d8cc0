"""The commands that load and run scripts."""

LINES = """
    EVAL script
    EVAL <keyless_script>
    EVAL_RO script
    EVALSHA hashed_script
    EVALSHA_RO hashed_script
    SCRIPT DEBUG NO
    SCRIPT EXISTS script_hash...
    SCRIPT FLUSH [ASYNC|SYNC]
    SCRIPT HELP
    SCRIPT KILL
    SCRIPT LOAD script_body
    SCRIPT SHOW script_hash
"""
