"""The job frameworks that have examples. No one environment can hold them all."""

from importlib.metadata import distributions

import pytest

# By example: a package, and how its version begins.
NEEDS = {
    "arq": ("arq", ""),
    "celery": ("celery", ""),
    "celery_countdown": ("celery", ""),
    "dramatiq": ("dramatiq", ""),
    "huey": ("huey", ""),
    "rq": ("rq", "3."),
    "rq_1_10": ("rq", "1.10."),
    "taskiq": ("taskiq-redis", ""),
}


def is_installed(example: str) -> bool:
    package, version = NEEDS[example]
    return any(each.version.startswith(version) for each in distributions(name=package))


def skip_without(example: str) -> None:
    if example in NEEDS and not is_installed(example):
        pytest.skip(f"this environment lacks {' '.join(NEEDS[example])}", allow_module_level=True)
