"""`junit.xml`: one suite for each result, with a failure or an error unless it is as expected."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from redquake_core.results import Result
from redquake_core.text import printable
from redquake_reports.kinds import kind_name, kind_of, summary_of
from redquake_reports.merging.judging import deciding
from redquake_reports.origin import run_label
from redquake_reports.parts import Case
from redquake_reports.status import Status, status_of


def render_junit(results: Sequence[Result], folder: Path) -> bytes:
    suites = [(result, _cases(result, folder)) for result in deciding(results)]
    every_case = (case for _, cases in suites for case in cases)
    root = Element("testsuites", {"name": "redquake", **_counts(every_case)})
    for result, cases in suites:
        name = printable(f"{kind_name(result)}.{run_label(result)}")
        suite = SubElement(
            root, "testsuite", {"name": name, **_counts(cases), "time": f"{result.seconds:.3f}"}
        )
        if result.seed is not None:
            properties = SubElement(suite, "properties")
            SubElement(properties, "property", name="seed", value=str(result.seed))
        suite.extend([_element(case, name) for case in cases])
    ElementTree.indent(root)
    document: bytes = ElementTree.tostring(root, encoding="utf-8", xml_declaration=True)
    return document + b"\n"


def _cases(result: Result, folder: Path) -> list[Case]:
    status = status_of(result)
    cases = [] if status is Status.ERROR else list(kind_of(result).cases(result, folder))
    states = {case.state for case in cases}
    if status is Status.FAILED and "failure" not in states:
        cases.append(Case(result.name, "failure", summary_of(result)))
    elif status in (Status.ERROR, Status.UNKNOWN) and "error" not in states:
        cases.append(Case(result.name, "error", summary_of(result)))
    return cases or [Case(result.name)]


def _counts(cases: Iterable[Case]) -> dict[str, str]:
    states = Counter(case.state for case in cases)
    return {
        "tests": str(states.total()),
        "failures": str(states["failure"]),
        "errors": str(states["error"]),
        "skipped": str(states["skipped"]),
    }


def _element(case: Case, suite_name: str) -> Element:
    element = Element("testcase", classname=suite_name, name=printable(case.name))
    details = "\n".join(map(printable, case.details))
    if case.state != "passed":
        SubElement(element, case.state, message=printable(case.message)).text = details
    elif details:
        SubElement(element, "system-out").text = details
    return element
