"""The report as JUnit XML: a test suite for each target, a test case for each cell."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from collcheck.render.overview import Overview, TargetOverview
from collcheck.render.text import printable, show_result
from collcheck.results.model import Result
from collcheck.results.settings import Settings


def junit(overview: Overview) -> bytes:
    root = Element("testsuites", name="collcheck")
    root.extend([_suite(overview, target) for target in overview.targets])
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, "unicode")}\n'.encode()


def _suite(overview: Overview, target: TargetOverview) -> Element:
    cases = [_case(result, overview.settings) for result in target.results]
    if overview.report.verdict == "incomplete":
        cases.append(_error(target, "the run is complete", "incomplete", overview.incompleteness))
    for notice in (each for each in target.notices if each.kind == "errors"):
        for row in notice.rows:
            name = printable(f"{notice.title}: {row.text}")
            cases.append(_error(target, name, "incomplete", row.text, row.details))
    for waiver in target.stale if overview.settings.strict else ():
        name = f"known defect {waiver.entry + 1} is up to date"
        cases.append(_error(target, name, "stale", f"{waiver.staleness}: {waiver.label}"))
    for owner, capability, status in overview.report.unmet(overview.settings.require):
        if owner == target.name:
            note = target.uses.rows[capability].note
            cases.append(_error(target, f"{capability} works", "required", status, note))
    kinds = Counter(child.tag for case in cases for child in case)
    suite = Element(
        "testsuite",
        name=printable(target.name),
        tests=str(len(cases)),
        failures=str(kinds["failure"]),
        errors=str(kinds["error"]),
        skipped=str(kinds["skipped"]),
        time=f"{sum(result.seconds for result in target.results):.3f}",
        timestamp=printable(overview.report.run.started),
    )
    properties = SubElement(suite, "properties")
    facts = {"tier": overview.settings.tier, "seed": str(overview.settings.seed)}
    facts |= {"startup": target.cost} if target.cost else {}
    if not target.target.communicator:
        facts |= {f"capability.{n}": row.capability.status for n, row in target.uses.rows.items()}
    for name, value in (facts | target.environment).items():
        if isinstance(value, str):
            SubElement(properties, "property", name=printable(name), value=printable(value))
    suite.extend(cases)
    return suite


def _case(result: Result, settings: Settings) -> Element:
    classname = printable(f"{result.target}.{result.suite}")
    case = Element(
        "testcase", classname=classname, name=printable(result.id), time=f"{result.seconds:.3f}"
    )
    if result.outcome != "pass":
        kind = f"known {result.outcome}" if result.known else result.outcome
        headline = printable(result.message.partition("\n")[0])
        tag = "failure" if result.is_new_failure else "skipped"
        child = SubElement(case, tag, type=kind, message=f"{kind}: {headline}")
        text = show_result(result, settings)
        child.text = text if text != headline else None
    return case


def _error(target: TargetOverview, name: str, kind: str, message: str, text: str = "") -> Element:
    """What fails a run without failing a cell would otherwise show as green."""
    case = Element("testcase", classname=printable(target.name), name=name)
    SubElement(case, "error", type=kind, message=printable(message)).text = printable(text)
    return case
