"""A review as JUnit XML. Whatever fails the run, even a cell that is gone, gets a test case."""

from collections import Counter
from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rewritelab.cli.output import printable
from rewritelab.results.review import Case, Review
from rewritelab.results.text import case_lines, change_text

_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


class _Suite:
    """Everything goes through `printable`, which spells out all that XML cannot hold."""

    def __init__(self, element: Element) -> None:
        self._element = element
        self._used: Counter[tuple[str, str]] = Counter()

    def add(self, group: str, name: str, tag: str, lines: Iterable[str], **attributes: str) -> None:
        group, name = printable(group), printable(name)
        unique = name
        while self._used[group, unique]:  # GitLab would show only one of the two
            self._used[group, name] += 1
            unique = f"{name} ({self._used[group, name]})"
        self._used[group, unique] = 1
        # Results have no times of their own, and some viewers show a missing one as NaN.
        case = SubElement(self._element, "testcase", classname=group, name=unique, time="0")
        detail = SubElement(case, tag, {key: printable(text) for key, text in attributes.items()})
        detail.text = "\n".join(map(printable, lines))


def junit_of(review: Review) -> bytes:
    document = review.document
    kind = "verify" if document.verifies else "matrix"
    root = Element("testsuites")
    element = SubElement(root, "testsuite", name=f"rewritelab {kind}")
    suite = _Suite(element)
    for case in review.cases:
        group = f"{kind}.{case.result['isa']}.{case.result['engine']}"
        tag = "system-out" if case.status == "passed" else case.status
        suite.add(group, case.title, tag, case_lines(case), **_attributes(case))
    for change in review.vanished:
        name = f"{change.subject} {'under' if document.verifies else 'against'} {change.defense}"
        message = f"{change.kind}: {change_text(change)}"
        group = f"{kind}.{change.isa}.{change.engine}"
        suite.add(group, name, "failure", [message], type=change.kind, message=message)
    for check, problem in review.problems.items():
        suite.add(f"{kind}.run", check, "error", [problem], type="run", message=problem)
    for each in (root, element):
        each.set("time", f"{document.seconds:.3f}")
        for count, counted in _COUNTS.items():
            each.set(count, str(len(element.findall(f".//{counted}"))))
    indent(root)
    return b'<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, "unicode").encode() + b"\n"


def _attributes(case: Case) -> dict[str, str]:
    if not case.fails:
        return {"message": case.cause} if case.status == "skipped" else {}
    verdict = case.result["verdict"]
    parts = (*(problem for problem in case.problems if problem != verdict), case.cause)
    return {"type": verdict, "message": ": ".join(filter(None, parts))}
