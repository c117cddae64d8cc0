"""The commands that modules add to Redis."""

LINES = """
    BF.ADD filter value
    BF.EXISTS filter value
    BF.MADD filter value...
    BF.MEXISTS filter value...
    BF.RESERVE fresh '0.0001' '100' [EXPANSION small|NONSCALING]
    CL.THROTTLE fresh small '1' '3600' [small]
"""
