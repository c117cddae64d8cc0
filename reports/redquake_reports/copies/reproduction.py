"""A story that travels inside the text that runs it: as shell lines, or as a pytest test."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from redquake_core.text import hide_passwords
from redquake_reports.shell import here_document, quoted

URL_VARIABLE = "REDQUAKE_URL"
MASK = "***"
CLEARS_THE_SERVER = "# This clears the whole server: aim it only at a disposable one."

_TEST = """\
import json
{imports}import subprocess
import sys

{warning}OPTIONS = [{options}]
STORY = {story}


def test_{name}(tmp_path):
    story = tmp_path / "story.json"
    story.write_text(json.dumps(STORY))
    replay = [sys.executable, "-m", "redquake", "replay", story, *OPTIONS, "--out", tmp_path]
    run = subprocess.run(replay, capture_output=True, text=True)
    print(run.stdout, run.stderr)
    (result,) = json.loads((tmp_path / "results.json").read_text())["results"]
    assert result["verdict"] == "valid"
"""


@dataclass(frozen=True)
class Reproduction:
    title: str
    story: dict[str, Any]  # as in its file
    options: list[str]  # of `redquake replay`

    def as_shell(self) -> list[str]:
        options = [
            f'"${{{URL_VARIABLE}:?set it to the URL, with its password}}"'
            if _is_masked_url(option)
            else quoted(hide_passwords(option))
            for option in self.options
        ]
        command = " ".join(["redquake replay /dev/stdin", *options])
        return [*self._warning(), *here_document(command, self._story_lines(json.dumps))]

    def as_pytest(self) -> list[str]:
        """It fails while the finding stands, and passes once it is mended."""
        options = [
            f'os.environ["{URL_VARIABLE}"]' if _is_masked_url(each) else ascii(hide_passwords(each))
            for each in self.options
        ]
        return _TEST.format(
            imports="import os\n" if any(map(_is_masked_url, self.options)) else "",
            warning="".join(f"{line}\n" for line in self._warning()),
            options=", ".join(options),
            story="\n".join(self._story_lines(ascii)),
            name="_".join(re.findall(r"[a-z0-9]+", self.title.lower())[:10]) or "finding",
        ).splitlines()

    def _warning(self) -> list[str]:
        return [CLEARS_THE_SERVER] if "--disposable" in self.options else []

    def _story_lines(self, literal: Callable[[Any], str]) -> list[str]:
        """One line for each field and each step."""
        fields = {name: value for name, value in self.story.items() if name != "steps"}
        steps = ",\n".join(f"        {literal(step)}" for step in self.story["steps"])
        return [
            "{",
            *(f"    {literal(name)}: {literal(value)}," for name, value in fields.items()),
            f"    {literal('steps')}: [",
            *steps.splitlines(),
            "    ]",
            "}",
        ]


def _is_masked_url(option: str) -> bool:
    return MASK in hide_passwords(option) and re.match(r"\w+://", option) is not None
