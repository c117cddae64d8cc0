import gzip
import json
import os

import pytest

from redquake_checkers.checking import check
from redquake_checkers.readers import read_value, source
from redquake_checkers.values import freeze
from redquake_core.errors import UsageError
from redquake_core.history import Event, encode_history

ROWS = [
    (0, "invoke", "write", 1),
    (0, "ok", "write", 1),
    (1, "invoke", "cas", [1, 2]),
    (1, "ok", "cas", [1, 2]),
    (0, "invoke", "read", None),
    (0, "ok", "read", 1),
]
EVENTS = [dict(zip(("process", "type", "f", "value"), row, strict=True)) for row in ROWS]


def edn(value):
    return json.dumps(value).replace("null", "nil").replace(",", "")


JSON_LINES = "".join(json.dumps(event) + "\n" for event in EVENTS)
EDN_LINES = "".join(
    f"{{:process {p}, :type :{t}, :f :{f}, :value {edn(v)}}}\n" for p, t, f, v in ROWS
)
LOG = "".join(f"INFO  jepsen.util - {p}\t:{t}\t:{f}\t{edn(v)}\n" for p, t, f, v in ROWS)
FORMS = {
    "json lines": JSON_LINES,
    "json array": json.dumps(EVENTS),
    "indented array": json.dumps(EVENTS, indent=2),
    "indented objects": "".join(json.dumps(event, indent=2) for event in EVENTS),
    "other spellings": JSON_LINES.replace('"ok"', '"OK"').replace('"invoke"', '":invoke"'),
    "keywords as names": JSON_LINES.replace('{"', '{":').replace(', "', ', ":'),
    "extra fields": JSON_LINES.replace("{", '{"node": {"n": [NaN]}, '),
    "json nemesis": JSON_LINES + '{"process": ":nemesis", "f": ["kill", "n1"]}',
    "edn lines": EDN_LINES,
    "edn vector": f"; a comment\n[{EDN_LINES} #_ {{:not [1]}}] ; and another",
    "edn list": f"({EDN_LINES})",
    "edn records": EDN_LINES.replace(
        "{", '#jepsen.history.Op{5 6 :on #{:n1 \\}} :at #inst "2020" '
    ),
    "edn nemesis": EDN_LINES + '{:process :nemesis :type :info :value #object[Foo 0x4b "]"]}',
    "log": LOG,
    "log with other lines": f'INFO jepsen.db - Go\n{LOG}:nemesis\t:info\t:stop\t"a',
    "log with spaces": LOG.replace("\t", "  "),
    "history.txt": LOG.replace("INFO  jepsen.util - ", ""),
}
SAVINGS = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", "\n\n")).encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
}


@pytest.fixture
def check_file(tmp_path):
    def run(content, model="cas-register"):
        path = tmp_path / "history"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return check(path, model)

    return run


@pytest.fixture(params=[1 << 18, 7])
def any_block_size(request, monkeypatch):
    monkeypatch.setattr(source, "_BLOCK_BYTES", request.param)
    monkeypatch.setattr(source, "_LOOKAHEAD", min(request.param, 4096) + 16)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_judgement(check_file, form, any_block_size):
    expected = check(EVENTS, "cas-register")
    assert expected.verdict == "invalid"
    for saving, save in SAVINGS.items():
        if saving != "no last newline" or not FORMS[form].endswith("1\n"):  # 1 may have been 12
            assert check_file(save(FORMS[form])) == expected


@pytest.mark.parametrize("form", ["json lines", "json array", "edn lines", "edn list", "log"])
def test_a_file_cut_inside_an_entry_is_refused(check_file, form):
    text = FORMS[form].rstrip()
    is_one_value = form in ("json array", "edn list")
    for end in range(1, len(text)):
        if is_one_value or "\n" not in text[end - 1 : end + 1]:
            with pytest.raises(UsageError, match=r"history, line \d"):
                check_file(text[:end])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (JSON_LINES + '\n{"type": ok}\n' + JSON_LINES, "line 8: not valid JSON"),
        (JSON_LINES + '{"type": "invoke", "f": "re', "line 7: .*cut off"),
        (JSON_LINES + "[1, 2]\n3", "line 7: not an entry"),
        (JSON_LINES + '{"process": 1}', "line 7: .*missing required field `type`"),
        (JSON_LINES.replace('"cas"', '"swap"'), 'line 3: .*operation "swap"; it has read, write'),
        (JSON_LINES.replace("[1, 2]", "7"), r"line 3: the value of cas must be \[old new\], not 7"),
        (JSON_LINES.replace('"ok"', '"done"'), 'line 2: the type is "done"'),
        (JSON_LINES.split("\n", 1)[1], "line 1: process 0 completes an operation that it has not"),
        (JSON_LINES.replace('"ok"', '"invoke"'), "line 2: process 0 invokes .* still open"),
        (JSON_LINES.replace('"ok", "f": "cas"', '"ok", "f": "read"'), 'line 4: .*invoked "cas"'),
        (JSON_LINES.replace("{", '{"format": 2, ', 1), "line 1: history format 2 is unknown"),
        ('{"format": 2}\n' + JSON_LINES, "line 1: history format 2 is unknown"),
        (JSON_LINES.replace(": 1}", f": {'9' * 5000}}}"), "line 1: a number has too many digits"),
        (json.dumps(EVENTS, indent=0).replace('"read"', '"peek"'), 'line 32: .*"peek"'),
        (json.dumps(EVENTS) + "\n{}", "line 2: there is more text"),
        (EDN_LINES + "{:type :ok :f}", "line 7: .*key without a value"),
        (EDN_LINES + "{:type :ok\n :f [1}", r"line 8: .*unexpected \} .*starts on line 7"),
        (EDN_LINES + "{:value 1 :value 2}", "line 7: a map has the same key twice"),
        (EDN_LINES + "{:value 1x}", "line 7: .*1x is not a number"),
        (LOG + "what is this\n", "line 7: not EDN, JSON, or"),
        (JSON_LINES.encode() + b'{"f": "\xe9"}\n', "line 7: not UTF-8"),
        (JSON_LINES.encode("utf-16"), "line 1: not UTF-8"),
        (gzip.compress(JSON_LINES.encode())[:-9], "gzip data .* cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 70 else "",
)
def test_bad_input_names_the_line_and_the_cause(check_file, content, message, any_block_size):
    with pytest.raises(UsageError, match=message):
        check_file(content)


@pytest.mark.parametrize(
    "entry",
    ['{"type": "invoke", "f": "write", "value": %s}', "{:type :invoke :f :write :value %s}"],
)
def test_nesting_has_one_limit_in_every_format(check_file, entry):
    def nested(depth):
        return entry % ("[" * depth + "]" * depth)

    assert check_file(nested(source.MAX_NESTING - 1)).operations == 1
    for depth in (source.MAX_NESTING, 100_000):
        with pytest.raises(UsageError, match="line 1: values are nested more than 100 deep"):
            check_file(nested(depth))


def test_an_entry_has_a_largest_size(check_file, monkeypatch):
    monkeypatch.setattr(source, "MAX_ENTRY_MB", 1)
    with pytest.raises(UsageError, match="line 7: an entry may be at most 1 MB"):
        check_file(JSON_LINES + '{"value": "' + "x" * (3 << 20))
    assert check_file(json.dumps(EVENTS[:2] * 12_000)).operations == 12_000


@pytest.mark.parametrize("content", ["", "\n", "[]", "()", "; nothing\n", '{"process": "nemesis"}'])
def test_an_empty_history_is_unknown(check_file, content):
    assert check_file(content).reason == "the history has no operations"


@pytest.mark.parametrize(("name", "message"), [("absent", "No such file"), ("", "Is a directory")])
def test_a_file_that_cannot_be_opened(tmp_path, name, message):
    with pytest.raises(UsageError, match=message):
        check(os.fspath(tmp_path / name), "kv")


def test_our_own_histories_read_the_same_from_memory_and_from_disk(check_file):
    events = [Event(10 * number, 0, *row) for number, row in enumerate(ROWS)]
    judgement = check(events, "cas-register")
    assert judgement.findings[0].culprit == 40
    assert check_file(encode_history(events)) == judgement


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(nil true -3 +4N 0x1F 1.5 2e3 2.5M 1/2)", [None, True, -3, 4, 31, 1.5, 2e3, 2.5, "1/2"]),
        (r'[:a/b sym \c \newline "x\ty\u00e9;" "]"]', ["a/b", "sym", "c", "\n", "x\tyé;", "]"]),
        ('{1 :a, "1" :b, [1] #{2}}', {1: "a", "1": "b", (1,): {2}}),
        ("[1 #_2 #_ #_ [3] 4 #tag 5]", [1, 5]),
        ('{"a": [1, null]}', {"a": [1, None]}),
    ],
)
def test_values(text, value):
    assert freeze(read_value(text, "it")) == freeze(value)


def test_keys_that_python_confuses_stay_apart():
    assert len(read_value("{1 :a, 1.0 :b, true :c}", "it")) == 3
    assert len(read_value("#{0 false 0.0}", "it")) == 3
