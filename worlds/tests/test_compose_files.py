"""Making a user's Compose file private, or refusing it. None of this needs an engine."""

import io
import socket
import tarfile
from pathlib import Path

import pytest

from redquake_core.errors import UsageError
from redquake_worlds.compose.command import Compose
from redquake_worlds.compose.files import Files
from redquake_worlds.compose.images import assign
from redquake_worlds.compose.passwords import hidden, passwords_in
from redquake_worlds.compose.private import Mount, make_private
from redquake_worlds.compose.world import entry_in

AS_PEOPLE_WRITE_IT = """
version: "3.9"
x-base: &base
  image: redis:${TAG:-7}
  restart: always
services:
  redis:
    <<: *base
    container_name: cache
    env_file: redis.env
    command: ["sh", "-c", "redis-server --requirepass $$REDIS_PASSWORD"]
    ports: ["6379:6379"]
    labels: {traefik.enable: "true"}
    logging: {driver: syslog}
    sysctls: ["net.core.somaxconn=1024"]
    extra_hosts: ["old:10.9.0.2"]
    secrets: [token]
    volumes:
      - ./conf:/conf:ro,z
      - data:/data
      - {type: volume, source: theirs, target: /theirs}
      - /scratch
    networks:
      back: {ipv4_address: 10.9.0.2, aliases: [db]}
  replica:
    extends: {file: common.yml, service: follower}
    deploy: {replicas: 2}
    links: ["redis:master"]
    networks: [back, outer]
  app:
    image: app
    depends_on: [replica]
  debug:
    image: tools
    privileged: true
    profiles: [debug]
volumes:
  data: {name: precious}
  theirs: {external: true}
networks:
  outer: {external: true}
  back: {ipam: {config: [{subnet: 10.9.0.0/24}]}}
secrets:
  token: {file: ./token.txt}
"""


def private(**service):
    return make_private({"name": "shop", "services": {"redis": {"image": "redis", **service}}})


def test_compose_resolves_the_file_and_nothing_in_the_plan_is_the_users(need, tmp_path):
    need("docker")
    for name, text in {
        "stack.yml": AS_PEOPLE_WRITE_IT,
        "common.yml": "services: {follower: {image: redis, command: redis-server}}",
        "redis.env": "REDIS_PASSWORD=open-sesame\n",
        ".env": "TAG=6\nCOMPOSE_PROJECT_NAME=shop\n",
        "token.txt": "a-token\n",
    }.items():
        (tmp_path / name).write_text(text)
    blueprint = make_private(Compose.find().resolve([tmp_path / "stack.yml"]))
    assert sorted(blueprint.containers) == ["app", "redis", "replica-1", "replica-2"]
    redis = blueprint.containers["redis"]
    assert redis.definition["image"] == "redis:6"
    assert redis.definition["command"][-1].endswith(" $$REDIS_PASSWORD")
    assert not {"ports", "labels", "logging", "container_name", "networks"} & {*redis.definition}
    assert {each["type"] for each in redis.definition["volumes"]} == {"volume"}
    assert blueprint.volumes == {"data", "theirs"}
    assert set(redis.mounts) == {
        Mount(tmp_path / "conf", "/conf", True),
        Mount(tmp_path / "token.txt", "/run/secrets/token", True),
    }
    assert {"redis", "cache", "db", "master", "shop_redis_1"} <= {*redis.aliases["back"]}
    assert (redis.addresses, blueprint.subnets) == ({"back": "10.9.0.2"}, {"back": "10.9.0.0/24"})
    assert (redis.sysctls, redis.extra_hosts) == ({"net.core.somaxconn": "1024"}, ["old:10.9.0.2"])
    assert list(blueprint.containers["app"].definition["depends_on"]) == ["replica-1", "replica-2"]
    assert {"open-sesame", "a-token"} <= {*passwords_in(blueprint, Files(blueprint))}
    assert entry_in(blueprint, "replica:6379") == ("replica-1", 6379)


@pytest.mark.parametrize(
    ("service", "named"),
    [
        ({"network_mode": "host"}, "`network_mode: host`"),
        ({"network_mode": "container:live"}, "`network_mode: container:live`"),
        ({"privileged": True}, "`privileged`"),
        ({"pid": "host"}, "`pid`"),
        ({"ipc": "host"}, "`ipc`"),
        ({"devices": ["/dev/sda:/dev/sda"]}, "`devices`"),
        ({"cap_add": ["NET_ADMIN"]}, "`cap_add: NET_ADMIN`"),
        ({"security_opt": ["seccomp:unconfined"]}, "`security_opt: seccomp:unconfined`"),
        ({"volumes_from": ["container:live:rw"]}, "`volumes_from: container:live:rw`"),
        ({"external_links": ["live"]}, "`external_links`"),
        ({"use_api_socket": True}, "`use_api_socket`"),
        ({"secrets": ["vault"]}, "`secrets: vault`"),
    ],
)
def test_what_cannot_be_made_private_is_refused_by_name(service, named):
    with pytest.raises(UsageError, match=f"redis has {named}"):
        private(**service)


def test_a_file_that_compose_refuses_does_not_show_its_password(need, tmp_path):
    need("docker")
    path = tmp_path / "stack.yml"
    path.write_text("services: {redis: {image: redis, environment: {PASSWORD: 'sesame${'}}}")
    with pytest.raises(UsageError, match=r"cannot read .*redis.*dollar sign") as refusal:
        Compose.find().resolve([path])
    assert "sesame" not in str(refusal.value)


def test_a_service_that_is_left_out_is_neither_refused_nor_waited_for():
    services = {"redis": {"depends_on": ["agent"]}, "agent": {"privileged": True}}
    blueprint = make_private({"name": "shop", "services": services}, ["agent"])
    assert blueprint.containers["redis"].definition["depends_on"] == {}
    with pytest.raises(UsageError, match=r"--without agnet: .* it has redis, agent"):
        make_private({"name": "shop", "services": services}, ["agnet"])


@pytest.mark.parametrize("entry", ["redis", "redis:", ":1", "redis:0", "redis:655350", "cache:1"])
def test_a_wrong_entry_is_refused(entry):
    with pytest.raises(UsageError, match=f"--entry {entry}: "):
        entry_in(private(), entry)


def test_an_image_that_one_service_builds_is_not_pulled_for_another():
    build = {"context": "/shop"}
    services = {
        "worker": {"image": "shop"},
        "app": {"image": "shop", "build": build | {"tags": ["theirs"]}},
        "cron": {"build": build},
        "redis": {"image": "redis", "scale": 2},
    }
    blueprint = make_private({"name": "shop", "services": services})
    assert assign(blueprint, services, "ours:") == {
        "build": {"app": {"image": "ours:0", "build": build}},
        "pull": {"redis": {"image": "redis"}},
    }
    images = [each.definition["image"] for each in blueprint.containers.values()]
    assert images == ["ours:0"] * 3 + ["redis"] * 2


def test_a_password_in_a_url_is_kept_out_of_logs():
    blueprint = private(environment={"DATABASE_URL": "postgres://shop:open-sesame@db/shop"})
    assert hidden("bad open-sesame", passwords_in(blueprint, Files(blueprint))) == "bad ***"


def test_a_copy_has_the_settings_and_none_of_the_data(tmp_path):
    (tmp_path / "appendonlydir").mkdir()
    for name in ("dump.rdb", "appendonlydir/a.aof", "redis.conf"):
        (tmp_path / name).write_text("replicaof 10.9.0.2 6379")
    (tmp_path / "nodes.conf").write_text("vars currentEpoch 6 lastVoteEpoch 0\n")
    (tmp_path / "redis.conf").chmod(0o640)
    files = Files(private(volumes=[f"{tmp_path}:/data:rw", f"{tmp_path}/absent:/logs:rw"]))
    packed = files.archive(lambda text: text.replace("10.9.0.2", "172.30.0.2"))
    with tarfile.open(fileobj=io.BytesIO(packed)) as tar:
        assert tar.getnames() == ["0", "0/nodes.conf", "0/redis.conf", "1"]
        assert tar.getmember("0/nodes.conf").size == 0
        assert tar.extractfile("0/redis.conf").read() == b"replicaof 172.30.0.2 6379"
        assert tar.getmember("0/redis.conf").mode == 0o640
    assert not (tmp_path / "absent").exists()


def test_a_socket_or_a_huge_mount_is_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("engine.sock")
    with Path("huge").open("wb") as huge:
        huge.truncate(1 << 30)
    for name, cause in (("engine.sock", "a socket"), ("huge", "100 MiB")):
        with pytest.raises(UsageError, match=f"redis mounts .*{name}.*{cause}"):
            Files(private(volumes=[f"{tmp_path / name}:/mounted:ro"]))


@pytest.mark.parametrize(
    "service",
    [
        {"command": "redis-server --requirepass 'pa$$s word'"},
        {"command": ["redis-server", "--requirepass", "pa$$s word"]},
        {"environment": {"REDIS_ARGS": '--requirepass "pa$$s word" --save 1 1'}},
        {"environment": {"REDIS_PASSWORD": "pa$$s word", "ALLOW_EMPTY_PASSWORD": "no"}},
    ],
)
def test_a_password_is_found_and_kept_out_of_logs(service):
    blueprint = private(**service)
    passwords = passwords_in(blueprint, Files(blueprint))
    assert hidden(">>> 'requirepass pa$s word'", passwords) == ">>> 'requirepass ***'"
