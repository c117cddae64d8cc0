"""pytest --pyargs redquake.conformance_tests --redquake-target=URL"""

import redquake


def test_conformance(redquake_target: str, redquake_group: str) -> None:
    redquake.conform(redquake_target, redquake_group)
