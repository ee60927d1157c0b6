"""The report as JUnit XML: a test suite for each target, a test case for each cell."""

from collections import Counter
from xml.etree import ElementTree

from collcheck.render.text import printable, show_result
from collcheck.results.model import Report, Result


def junit(report: Report) -> bytes:
    root = ElementTree.Element("testsuites", name="collcheck")
    for target in report.environment:
        results = [result for result in report.results if result.target == target]
        cases = [_case(result) for result in results]
        if report.verdict == "incomplete":
            cases.append(_incompleteness(report, target))
        kinds = Counter(child.tag for case in cases for child in case)
        suite = ElementTree.SubElement(
            root,
            "testsuite",
            name=printable(target),
            tests=str(len(cases)),
            failures=str(kinds["failure"]),
            errors=str(kinds["error"]),
            skipped=str(kinds["skipped"]),
            time=f"{sum(result.seconds for result in results):.3f}",
            timestamp=report.run.started,
        )
        suite.extend(cases)
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, encoding="utf-8", xml_declaration=True))


def _case(result: Result) -> ElementTree.Element:
    classname = printable(f"{result.target}.{result.suite}")
    case = ElementTree.Element(
        "testcase", classname=classname, name=printable(result.id), time=f"{result.seconds:.3f}"
    )
    if result.outcome != "pass":
        kind = f"known {result.outcome}" if result.known else result.outcome
        headline = printable(result.message.partition("\n")[0])
        tag = "failure" if result.is_new_failure else "skipped"
        child = ElementTree.SubElement(case, tag, type=kind, message=f"{kind}: {headline}")
        child.text = show_result(result) if result.breaches else None
    return case


def _incompleteness(report: Report, target: str) -> ElementTree.Element:
    """Without this, a run that was cut short would show as green with skips."""
    case = ElementTree.Element("testcase", classname=printable(target), name="the run is complete")
    reason = printable(report.run.stopped or "cells were left undone, or nothing was checked")
    ElementTree.SubElement(case, "error", type="incomplete", message=reason)
    return case
