"""The images that a stack lacks. One that we build takes no tag of the user's, and does not stay.

Its tag names a lease of our process, so a later run can remove those of a run that was killed.
"""

import atexit
import json
import re
from collections.abc import Collection
from contextlib import suppress

from docker.errors import APIError, ImageNotFound

from redquake_worlds.compose.command import Document
from redquake_worlds.compose.private import Blueprint
from redquake_worlds.docker.engine import Engine, asked_to
from redquake_worlds.docker.resources import LABEL, Resources

_REPOSITORY = "redquake-stack"
_OUR_TAG = re.compile(rf"{_REPOSITORY}:(redquake-[0-9a-f]+)-\d+")
_BUILD_KEYS = """
    additional_contexts args context dockerfile dockerfile_inline extra_hosts network shm_size
    ssh target
""".split()  # noqa: SIM905 - the rest would tag, pull or push in the user's name


def missing_from(engine: Engine, blueprint: Blueprint) -> set[str]:
    """The services whose image is not there."""

    def has(image: str | None) -> bool:
        with asked_to("look for an image"), suppress(ImageNotFound):
            return image is not None and bool(engine.inspect_image(image))  # type: ignore[no-untyped-call]
        return False

    containers = blueprint.containers.values()
    return {each.service for each in containers if not has(each.definition.get("image"))}


def assign(blueprint: Blueprint, missing: Collection[str], prefix: str) -> dict[str, Document]:
    """Give each container its image. Return the services for Compose's `build` and `pull`."""
    containers = [each for each in blueprint.containers.values() if each.service in missing]
    wanted: dict[str, Document] = {"build": {}, "pull": {}}
    tags: dict[str, str] = {}  # ours, by what is built, and by the user's name for it
    for container in sorted(containers, key=lambda each: each.service not in blueprint.builds):
        name, definition = container.service, container.definition
        service = {key: definition[key] for key in ("image", "platform") if key in definition}
        if (given := blueprint.builds.get(name)) is not None:
            build = {key: given[key] for key in _BUILD_KEYS if key in given}
            recipe = json.dumps([build, service.get("platform")], sort_keys=True)
            if recipe not in tags:
                tags[recipe] = f"{prefix}{len(wanted['build'])}"
                wanted["build"][name] = service | {"image": tags[recipe], "build": build}
            definition["image"] = tags[service.get("image", recipe)] = tags[recipe]
        elif definition["image"] in tags:  # to pull that name could fetch a stranger's image
            definition["image"] = tags[definition["image"]]
        elif service not in wanted["pull"].values():
            wanted["pull"][name] = service
    return wanted


def lease_prefix(engine: Engine, tools_image: str) -> str:
    """How the tags begin of images that last until this process ends."""
    lease = Resources(engine, tools_image)
    atexit.register(remove_unleased, engine)
    atexit.register(lease.close)  # which so comes first
    return f"{_REPOSITORY}:{lease.name}-"


def remove_unleased(engine: Engine) -> None:
    """By tag, so an image that also has a tag of the user's stays."""
    with asked_to("remove the images of earlier stacks"):
        for tag in [tag for image in engine.images(_REPOSITORY) for tag in image["RepoTags"] or ()]:
            ours = _OUR_TAG.fullmatch(tag)
            if ours and not engine.containers(all=True, filters={"label": f"{LABEL}={ours[1]}"}):
                with suppress(APIError):  # it is still in use, or another run has removed it
                    engine.remove_image(tag)
