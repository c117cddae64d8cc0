"""A finding as Markdown for an issue tracker."""

from collections.abc import Mapping, Sequence

from redquake_reports import markdown


def bug_report(
    title: str, account: Sequence[str], shell: Sequence[str], facts: Mapping[str, str]
) -> list[str]:
    """`account` is the paragraphs that tell what happens, already in Markdown."""
    paragraphs = [
        f"## {markdown.text(title)}",
        *account,
        "### To reproduce",
        markdown.block(shell, "sh"),
        "\n".join(f"- **{name}:** {markdown.text(value)}" for name, value in facts.items()),
    ]
    return "\n\n".join(paragraphs).split("\n")
