# redquake, with all that `--on docker` needs of an image: the bundled nodes, nft and Redis.
ARG REDQUAKE_BASE_IMAGE=python:3.12-slim
FROM ${REDQUAKE_BASE_IMAGE}

RUN (command -v nft && command -v redis-server) || ( \
    apt-get update \
    && apt-get install -y --no-install-recommends nftables redis-server \
    && rm -rf /var/lib/apt/lists/* )

COPY . /usr/src/redquake
RUN python3 -m pip install --no-cache-dir /usr/src/redquake

# By this label, a run inside the image makes its nodes of the image too.
LABEL org.redquake.image=1
ENTRYPOINT ["redquake"]
