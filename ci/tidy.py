"""Runs clang-tidy on the given files, in parallel.

Host C++ takes its flags from the build. Guest C is not part of that build, so it is checked for
the ISA whose folder it lies in, or else for the host.
"""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rewritelab.isa import find_isa
from rewritelab.isa.compiler import library_headers, private_library_headers

BUILD = max(Path("build").glob("editable-*"), key=lambda path: path.stat().st_mtime)


def musl_flags(isa: str) -> list[str]:
    """For code that is linked with musl, and knows its insides."""
    target = find_isa(isa)
    folders = (*library_headers(target), *private_library_headers(target))
    return ["-nostdlibinc", *(f"-isystem{folder}" for folder in folders)]


def tidy(file: Path) -> bool:
    command = ["clang-tidy", "--quiet", str(file)]
    if file.suffix == ".cc":
        command += ["-p", str(BUILD), "--extra-arg=-Wno-unknown-warning-option"]
    else:
        isa = (
            file.parts[1] if file.parts[0] == "isa" and len(file.parts) > 2 else os.uname().machine
        )
        command += ["--", f"--target={isa}-linux-gnu", "-std=gnu17", "-Wall", "-I.", f"-Iisa/{isa}"]
        command += ["-idirafter", "tests/guests", "-idirafter", "isa"]
        command += ["-idirafter", "rewriters/syscall_hook/include"]
        command += ["-idirafter", "rewriters/syscall_hook/include/foreign"]
        if file.match("course/victims/*"):  # a lab's folder has these headers beside them
            command.append("-Iattacks/victims")
        if file.match("support/libc/*") or file.match("support/foreign/*"):
            command += musl_flags(isa)
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        print(result.stdout + result.stderr, end="")
    return result.returncode == 0


def main() -> int:
    files = [Path(name) for name in sys.argv[1:] if not name.endswith(".h")]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return int(not all(list(pool.map(tidy, files))))


if __name__ == "__main__":
    sys.exit(main())
