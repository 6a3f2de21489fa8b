"""What `rewritelab build --defense bastion` says about the arguments that it covers."""

from rewritelab.rewriters.bastion.source.report import Coverage

_MOST_GAPS = 40


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def gaps(coverage: Coverage, *, all_of_them: bool) -> list[str]:
    shown = coverage.gaps if all_of_them else coverage.gaps[:_MOST_GAPS]
    lines = [f"{gap.file}:{gap.line}: bastion: gap: {gap.reason}" for gap in shown]
    if left := len(coverage.gaps) - len(shown):
        lines.append(f"bastion: and {_counted(left, 'more gap')}, which --variables shows")
    return lines


def summary(coverage: Coverage) -> str:
    calls = _counted(len(coverage.calls), "sensitive call")
    variables = _counted(len(coverage.variables), "variable")
    return (
        f"bastion: {calls}, {variables} with a shadow copy, {_counted(len(coverage.gaps), 'gap')}"
    )


def listing(coverage: Coverage) -> list[str]:
    lines = [f"{call.file}:{call.line}: call: {call.name}" for call in coverage.calls]
    return lines + [
        f"{each.file}:{each.line}: variable: {each.name}, for {', '.join(each.calls)}"
        for each in coverage.variables
    ]
