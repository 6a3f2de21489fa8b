"""A defense: fills the functions that a deployment never needs with traps."""

from rewritelab.extend import OutsideDefense, Refusal, RewriteJob

TRAPS = {"x86_64": b"\xcc", "aarch64": b"\0", "riscv64": b"\0"}


def rewrite(job: RewriteJob) -> None:
    program, data = job.program, bytearray(job.program.data)
    if program.section(".symtab") is None:
        raise Refusal("it is stripped, and debloat finds functions by name")
    unwanted = job.options["remove"].split("/")
    for symbol in program.symbols:
        if symbol.is_function and symbol.name in unwanted:
            code = next(s for s in program.segments if 0 <= symbol.address - s.address < s.size)
            start = code.offset + symbol.address - code.address
            data[start : start + symbol.size] = TRAPS[program.isa.name] * symbol.size
    job.output.write_bytes(data)


def parse_names(key: str, value: str) -> str:
    if not all(name.isidentifier() for name in value.split("/")):
        raise ValueError("give the names of functions, joined by /")
    return "/".join(sorted(value.split("/")))


DEFENSE = OutsideDefense(
    "debloat",
    "fills the named functions with traps",
    options={"remove": ("hand_over",)},
    parsers={"remove": parse_names},
    rewrite=rewrite,
)
