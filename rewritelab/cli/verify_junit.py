"""Shows verifications as JUnit XML. None is ever a skip, since all but `equivalent` exit 1."""

from collections.abc import Sequence

from rewritelab.cli.verify_report import as_json
from rewritelab.oracles.verification import Verification
from rewritelab.results.document import Document
from rewritelab.results.junit import junit_of
from rewritelab.results.review import review_of


def as_junit(results: Sequence[Verification], seconds: float) -> bytes:
    return junit_of(review_of(Document("verify", None, [*map(as_json, results)], seconds)))
