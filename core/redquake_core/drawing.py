"""Hypothesis as our searches use it: it only draws, and it leaves nothing on disk."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import hypothesis
from hypothesis.configuration import set_hypothesis_home_dir, storage_directory


@contextmanager
def drawing_only(examples: int) -> Iterator[hypothesis.settings]:
    """Settings that no profile of the user's can change."""
    home = storage_directory(intent_to_write=False).home_directory
    # Hypothesis would cache into ./.hypothesis, and does without where it cannot write.
    set_hypothesis_home_dir(os.devnull)
    try:
        yield hypothesis.settings(
            hypothesis.settings.get_profile("default"),
            max_examples=examples,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
            database=None,
            deadline=None,
        )
    finally:
        set_hypothesis_home_dir(home)
