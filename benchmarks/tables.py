"""Markdown tables, which a benchmark prints a row at a time."""


def heading(*columns: str) -> str:
    return f"{row(*columns)}\n{'|---' * len(columns)}|"


def row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"
