from random import Random

import pytest

from redquake_reference.engine.scanning import Scanner, ScanOptions


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_name_that_is_present_throughout_comes_exactly_once(interrupted):
    random, scanner = Random(0), Scanner()
    lasting = [b"lasting%d" % number for number in range(300)]
    names = dict.fromkeys([*lasting, *(b"%d" % number for number in range(300))])
    cursor, seen, pages = 0, [], 0
    while cursor or not pages:
        word, page = scanner.page("place", names, cursor, ScanOptions())
        assert set(page) <= names.keys()
        cursor, seen, pages = int(word), seen + page, pages + 1
        names.pop(b"%d" % random.randrange(300), None)
        names[b"new%d" % pages] = None
        if interrupted:
            scanner.page("place", names, 0, ScanOptions())
    assert sorted(name for name in seen if name.startswith(b"lasting")) == sorted(lasting)
    assert pages > 50
