"""Fixtures for tests marked `docker`. They use only the private engine of .ci/with-docker."""

import io
import os

import docker
import pytest

_PLAIN = """FROM {base}
RUN rm "$(command -v nft)" /bin/sh
USER 999
VOLUME /data
ENTRYPOINT ["false"]
CMD ["--of", "no", "use"]
"""


@pytest.fixture
def engine():
    """Nothing is on it afterwards that was not there before."""
    if not {"DOCKER_HOST", "DOCKER_SOCKET", "REDQUAKE_BASE_IMAGE"} <= os.environ.keys():
        pytest.skip("it needs a Docker engine: .ci/with-docker .venv/bin/pytest -m docker")
    engine = docker.from_env()
    before = things_on(engine)
    yield engine
    assert things_on(engine) <= before


@pytest.fixture
def plain_image(engine):
    """Redis, with no packet filter, shell or root."""
    recipe = _PLAIN.format(base=os.environ["REDQUAKE_BASE_IMAGE"])
    engine.images.build(fileobj=io.BytesIO(recipe.encode()), tag="redquake-plain", forcerm=True)
    return "redquake-plain"


def things_on(engine):
    containers = (each["Names"][0] for each in engine.api.containers(all=True))
    return {*containers, *(each.name for each in [*engine.networks.list(), *engine.volumes.list()])}
