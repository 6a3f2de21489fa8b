"""The compiler wrapper, and the `build` command."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from rewritelab.isa import host_isa
from rewritelab.isa.compiler import cached_program
from rewritelab.isa.elf import read_elf
from tests.support.commands import assert_one_line_error, lab, natively, stock_qemu

NEEDS_RUNTIME = r"""
#include <freestanding.h>
const char* words[] = {"zero", "one", "two"};
char text[] = "abcdef";
static volatile int status;
__attribute__((constructor)) static void prepare(void) { status = STATUS; }
int main(int argc, char** argv) {
  write(1, words[argc], strlen(words[argc]));
  memmove(text + 1, text, 3);
  memmove(text + 4, text + 5, 1);
  memset(text, '-', 1);
  read(0, text + 5, 1);
  write(1, text, 6);
  return strcmp(argv[1], "ab") > 0 && memcmp("a\x80", "a\x01", 2) > 0 ? status : 1;
}
"""


def test_a_freestanding_program_runs(isa, tmp_path):
    source, program = tmp_path / "a b.c", tmp_path / "program"
    source.write_text(NEEDS_RUNTIME)
    assert lab("build", "--isa", isa, "-DSTATUS=42", "-o", program, source).returncode == 0
    run = stock_qemu(isa, program, "abc", stdin=b"!")
    assert (run.stdout, run.returncode) == (b"two-abcf!", 42)

    elf = read_elf(program)
    assert (elf.position_independent, elf.interpreter) == (True, None)
    pages = {True: set(), False: set()}
    for s in elf.segments:
        pages[s.executable].update(range(s.offset >> 12, (s.offset + s.file_size + 4095) >> 12))
    assert not pages[True] & pages[False]


@pytest.mark.full
def test_libc(isa, tmp_path):
    source, program = tmp_path / "hello.c", tmp_path / "hello"
    source.write_text('#include <stdio.h>\nint main(void) { printf("%.2f", 1.5); }')
    assert lab("build", "--isa", isa, "--libc", "-o", program, source, timeout=590).returncode == 0
    assert stock_qemu(isa, program).stdout == b"1.50"
    assert (read_elf(program).position_independent, read_elf(program).interpreter) == (True, None)


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("a.c", "int main(void) { return }", "a.c:1:"),
        ("a.c", "#include <stdio.h>", "--libc"),
        ("a.c", "int puts(char*); int main(void) { puts(0); }", "puts"),
        ("a.c", "", "main"),
        ("a.c", "_Thread_local int n; int main(void) { return ++n; }", "thread-local"),
        ("a.txt", "int main(void) {}", "not C"),
        ("a.c", None, "no such file"),
    ],
)
def test_bad_source_leaves_the_output_alone(tmp_path, name, text, words):
    if text is not None:
        (tmp_path / name).write_text(text)
    (tmp_path / "out").write_text("precious")
    run = lab("build", "--isa", "arm64", "-o", "out", name, cwd=tmp_path)
    assert_one_line_error(run, 2, words)
    assert (tmp_path / "out").read_text() == "precious"


def test_the_output_may_not_be_a_source(tmp_path):
    (tmp_path / "a.c").write_text("int main(void) {}")
    run = lab("build", "--isa", "arm64", "-o", "a.c", "a.c", cwd=tmp_path)
    assert_one_line_error(run, 2, "overwrite")


def test_the_cache_follows_headers_and_flags_and_survives_a_race(tmp_path, monkeypatch):
    monkeypatch.setenv("REWRITELAB_CACHE", str(tmp_path / "cache"))
    (tmp_path / "a.c").write_text('#include "a.h"\nint main(void) { return STATUS; }')
    (tmp_path / "a.h").write_text("#define STATUS 3")

    def build(*flags):
        return cached_program([tmp_path / "a.c"], host_isa(), flags=flags)

    with ThreadPoolExecutor(3) as pool:
        [first] = set(pool.map(lambda _: build(), range(3)))
    written = first.stat().st_mtime_ns
    assert [*first.parent.iterdir()] == [first]
    assert (natively(first).returncode, build().stat().st_mtime_ns) == (3, written)
    assert build("-O0") != first
    (tmp_path / "a.h").write_text("#define STATUS 4")
    assert natively(build()).returncode == 4


def test_no_home_is_needed(monkeypatch):
    monkeypatch.delenv("REWRITELAB_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", "/dev/null")
    assert lab("attack", "stack-smash", "--engine", "native").returncode == 0
