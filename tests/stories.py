"""For tests that replay stories on real nodes."""

import json
from pathlib import Path


def write_story(folder, scenario, *steps, **settings):
    fields = {"format": 1, "kind": "chaos", "scenario": scenario, "seed": 1}
    path = Path(folder, "story.json")
    path.write_text(json.dumps({**fields, "settings": settings, "steps": steps}))
    return path


def operation(client, do, gap_ms=0):
    return {"step": "operation", "client": client, "do": do, "gap_ms": gap_ms}
