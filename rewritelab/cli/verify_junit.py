"""Shows verifications as JUnit XML. None is ever a skip, since all but `equivalent` exit 1."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from rewritelab.cli.output import printable
from rewritelab.cli.verify_report import as_text
from rewritelab.oracles.verification import Verdict, Verification


def as_junit(results: Sequence[Verification], seconds: float) -> bytes:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="rewritelab verify", time=f"{seconds:.3f}")
    for result in results:
        case = SubElement(
            suite,
            "testcase",
            classname=f"verify.{result.isa}.{result.engine}",
            name=printable(f"{result.program} under {result.defense}"),
        )
        if result.verdict is Verdict.EQUIVALENT:
            detail = SubElement(case, "system-out")
        else:
            tag = "error" if result.verdict is Verdict.UNTESTABLE else "failure"
            message = printable(result.reason or "")
            detail = SubElement(case, tag, type=result.verdict.value, message=message)
        detail.text = as_text(result)
    for count, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
        for element in (root, suite):
            element.set(count, str(len(suite.findall(f".//{tag}"))))
    indent(root)
    return tostring(root, encoding="unicode").encode() + b"\n"
