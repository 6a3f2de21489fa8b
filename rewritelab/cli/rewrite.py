"""`rewritelab rewrite`: writes a protected program, and says how much of it is protected."""

import time
from collections import defaultdict
from pathlib import Path

import click

from rewritelab.cli import options
from rewritelab.cli.output import STDOUT, printable, write_json
from rewritelab.isa.elf import ElfFile, read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.isa.files import check_output, write_file
from rewritelab.oracles.hook import lists_sites
from rewritelab.rewriters import parse_defense, rewrite
from rewritelab.rewriters.call_policy import review
from rewritelab.rewriters.guards import find_guard
from rewritelab.rewriters.oscar import OSCAR
from rewritelab.rewriters.oscar import embedding as oscar
from rewritelab.rewriters.report import Function, RewrittenModule

_EXAMPLES_PER_REASON = 3

_EXAMPLES = """\b
Examples:
  rewritelab rewrite --defense shadow-stack -o protected ./program
  rewritelab rewrite --defense relocate -o moved --json - ./program
  rewritelab rewrite --defense bastion -o guarded --policy - ./program
"""


@click.command("rewrite", epilog=_EXAMPLES)
@click.option("--defense", required=True, metavar="SPEC", help="See `rewritelab list`.")
@click.option("-o", "--output", required=True, type=Path, metavar="OUT", help="The file to write.")
@click.option(
    "--policy",
    "policy_path",
    metavar="FILE",
    help="Write the policy of syscall-allowlist or bastion there, for review; - is stdout.",
)
@options.sysroot
@options.json
@click.argument("program", type=Path)
def command(
    defense: str,
    output: Path,
    sysroot: Path | None,
    json_path: str | None,
    program: Path,
    policy_path: str | None = None,
) -> int:
    """Write a copy of PROGRAM with a defense built in."""
    started = time.monotonic()
    options.check_json_path(json_path, [program])
    if json_path not in (None, STDOUT) and Path(json_path or "").resolve() == output.resolve():
        raise BadInput(f"{output}: is both the output and the JSON file; choose two paths")
    if "from=source" in defense:
        raise BadInput(f"{program}: is no source; leave from=source out, or use `rewritelab build`")
    if policy_path is not None:
        _check_policy_path(policy_path, defense, [program, output], json_path)
    report = rewrite(program, defense, output, sysroot=sysroot)
    policy = report.modules[0].policy
    sources = [(module, read_elf(module.source)) for module in report.modules]
    if json_path is not None:
        results = [_as_json(module, source, defense) for module, source in sources]
        results[0]["unprotected"] = [
            {"path": str(m.path), "reason": m.reason} for m in report.unprotected
        ]
        results[0]["policy"] = policy and review.as_json(policy)
        write_json(json_path, "rewrite", None, results, time.monotonic() - started)
    if json_path != STDOUT:
        for module, source in sources:
            click.echo("\n".join(map(printable, _describe(module, source))))
        for skipped in report.unprotected:
            click.echo(printable(f"{skipped.path}: left unprotected: {skipped.reason}"))
    if policy and policy_path is not None:
        text = "".join(printable(line) + "\n" for line in review.as_text(policy))
        if policy_path == STDOUT:
            click.echo(f"\n{text}", nl=False)
        else:
            write_file(Path(policy_path), text.encode())
    return 0


def _check_policy_path(path: str, defense: str, files: list[Path], json_path: str | None) -> None:
    if find_guard(parse_defense(defense)) is None:
        raise BadInput(f"{defense} has no policy; --policy is for syscall-allowlist and bastion")
    if path == STDOUT:
        if json_path == STDOUT:
            raise BadInput("--json - keeps stdout to itself; give --policy a file")
        return
    check_output(Path(path), files[:1])
    if Path(path).resolve() in (each.resolve() for each in (files[1], Path(json_path or files[1]))):
        raise BadInput(f"{path}: is named for two outputs; choose two paths")


def _left(module: RewrittenModule, source: ElfFile) -> list[tuple[Function, str | None]]:
    """The unprotected functions, each with its name if the file has symbols."""
    names = {s.address: s.name for s in source.symbols if s.is_function}
    return [(f, names.get(f.address)) for f in module.manifest.functions if f.reason is not None]


def _as_json(module: RewrittenModule, source: ElfFile, defense: str) -> dict[str, object]:
    left = _left(module, source)
    return {
        "program": str(module.source),
        "output": str(module.output),
        "isa": source.isa.name,
        "defense": defense,
        "unit": "sites" if lists_sites(module.manifest) else "functions",
        "functions": len(module.manifest.functions),
        "protected": len(module.manifest.functions) - len(left),
        "entropy_bits": module.manifest.entropy_bits,
        "readable_share": module.manifest.readable_share,
        "left": [
            {"address": f.address, "size": f.size, "name": name, "reason": f.reason}
            for f, name in left
        ],
    }


def _describe(module: RewrittenModule, source: ElfFile) -> list[str]:
    functions, defense = module.manifest.functions, module.manifest.defense
    left = _left(module, source)
    if lists_sites(module.manifest) and "monitor=ptrace" in defense:
        lines = [f"{module.output}: {defense} stops every sensitive call for a monitor process"]
    elif any(layer.partition(":")[0] == OSCAR for layer in defense.split("+")):
        return [f"{module.output}: {defense} {oscar.summary(source)}"]
    elif lists_sites(module.manifest):
        count = f"{len(functions) - len(left)} of the program's {len(functions)} system-call sites"
        lines = [f"{module.output}: {defense} hooks {count}"]
        if source.interpreter:
            lines[0] += ", and those of its loader and libraries at load"
    elif not functions:
        return [f"{module.output}: a copy of {module.source}; 0 functions protected"]
    else:
        size = sum(f.size for f in functions)
        # Rounded down, so that 100% means all of it.
        share = (size - sum(f.size for f, _ in left)) * 1000 // size / 1000
        count = f"{len(functions) - len(left)} of {len(functions)} functions"
        count += f" ({share:.1%} of the code)"
        lines = [f"{module.output}: {defense} protected {count}, and left {len(left)}"]
    if module.policy:
        lines += review.summary(module.policy)
    if (entropy := module.manifest.entropy_bits) is not None:
        lines.append(f"{entropy:7.1f}  bits of entropy in each layout")
    if readable := module.manifest.readable_share:
        lines.append(
            f"{readable:7.1%}  of the original code stays readable, on pages that may hold data"
        )
    by_reason: defaultdict[str | None, list[str]] = defaultdict(list)
    for function, name in left:
        by_reason[function.reason].append(name or hex(function.address))
    for reason, names in sorted(by_reason.items(), key=lambda item: -len(item[1])):
        more = ", ..." if len(names) > _EXAMPLES_PER_REASON else ""
        lines.append(f"{len(names):7}  {reason}: {', '.join(names[:_EXAMPLES_PER_REASON])}{more}")
    return lines
