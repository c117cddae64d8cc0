import pytest

from redquake_conformance.target.process import TargetProcess
from redquake_core.errors import UsageError
from redquake_worlds.external.address import parse_address


@pytest.mark.parametrize(
    ("url", "endpoint", "database", "user", "password"),
    [
        ("redis://h", ("h", 6379), 0, b"", None),
        ("redis://[::1]:7/3", ("::1", 7), 3, b"", None),
        ("redis://:hunter2@h:7/", ("h", 7), 0, b"", b"hunter2"),
        ("redis://hunter2@h", ("h", 6379), 0, b"", b"hunter2"),
        ("redis://ann:hunter2%2F%FF@h", ("h", 6379), 0, b"ann", b"hunter2/\xff"),
        ("redis://ann:hunter2@x@h", ("h", 6379), 0, b"ann", b"hunter2@x"),
        ("unix://:hunter2@/tmp/s?db=2", "/tmp/s", 2, b"", b"hunter2"),
        ("unix:///tmp/s?username=ann&password=hunter2", "/tmp/s", 0, b"ann", b"hunter2"),
    ],
)
def test_urls(url, endpoint, database, user, password):
    address = parse_address(url)
    assert (address.endpoint, address.database) == (endpoint, database)
    assert (address.user, address.password) == (user, password)
    assert "hunter2" not in address.shown + repr(address)


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "http://:hunter2@h",
        "redis://:hunter2/x@h",
        "redis://u:hunter2#x@h",
        "redis://u:123?hunter2@h",
        "redis://u:123?db=1&password=hunter2@h&x",
        "redis://:hunter2@h:port",
        "redis://:hunter2@h/16",
        "redis://h?pasword=hunter2",
    ],
)
def test_a_malformed_url_is_refused_and_not_quoted(url):
    with pytest.raises(UsageError) as refusal:
        parse_address(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "option",
    ["--requirepass hunter2", "--password=hunter2", "-a 'hunter2 x'", "-c 's --auth hunter2'"],
)
def test_a_start_command_is_shown_without_its_password(option):
    assert "hunter2" not in TargetProcess(f"server --port {{port}} {option}").name
