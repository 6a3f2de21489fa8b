"""`rewritelab build` tells plugins from programs, and one hook's plugins from another's."""

import pytest

from rewritelab.isa import host_isa
from rewritelab.isa.compiler import intermediate_code
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput
from rewritelab.rewriters.syscall_hook.interfaces import choose_interface, functions_in_code
from tests.support.commands import assert_one_line_error, lab
from tests.support.plugins import PLUGINS

HEADER = "#include <rewritelab_plugin.h>\n"
MAIN = "int main(void) { return 0; }\n"


def plugin(body="return 0;"):
    return f"{HEADER}long rewritelab_on_call(struct rewritelab_call* call) {{ {body} }}\n"


def hook(count, body="return 0;"):
    parameters = ", ".join(f"long p{n}" for n in range(1, count + 1))
    return (
        f"long work(long);\nstatic long hook({parameters}) {{ {body} }}\n"
        "int __hook_init(long unused, void** slot) { *slot = hook; return 0; }\n"
    )


def build(folder, text, *options, isa="riscv64"):
    (folder / "a.c").write_text(text)
    return lab("build", "--isa", isa, *options, "-o", "out", "a.c", cwd=folder)


@pytest.mark.parametrize(
    ("text", "options", "is_plugin"),
    [
        (plugin(), (), True),
        ("#include <elf.h>\n" + plugin("return sizeof(Elf64_Ehdr);"), (), True),
        (plugin() + MAIN, ("--plugin",), True),
        ("long ENTRY(void* call) { return 0; }", ("-DENTRY=rewritelab_on_call", "-O0"), True),
        ("void sbr_init(void) {}\n" + MAIN, (), False),
    ],
    ids=["plain", "elf.h", "forced", "by-macro", "program"],
)
def test_what_comes_out(text, options, is_plugin, tmp_path):
    run = build(tmp_path, text, *options)
    assert (run.returncode, run.stderr) == (0, b"")
    assert (read_elf(tmp_path / "out").section(".rewritelab.plugin") is not None) == is_plugin


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        (MAIN, ("--plugin",), "needs an entry point"),
        (HEADER + "int other;", (), "rewritelab_on_call"),
        ("// rewritelab_on_call\nstatic int __hook_init;", ("--plugin",), "needs an entry point"),
        (plugin(), ("--plugin-interface", "sabre"), "sbr_init"),
        (plugin(), ("--plugin-interface", "zpolin"), "did you mean 'zpoline'"),
        (plugin() + hook(7), (), "--plugin-interface"),
        (plugin() + MAIN, (), "--plugin"),
        (hook(3), (), "--plugin-interface svc-hook"),
        (plugin("return"), (), "a.c:2:"),
        ("#include <stdio.h>\n" + plugin('return puts("");'), (), "add --libc"),
        ("#include <limits.h>\n" + plugin("return PATH_MAX;"), (), "add --libc"),
        ("#include <errno.h>\n" + plugin("return errno;"), (), "add --libc"),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) else "",
)
def test_bad_input(text, options, words, tmp_path):
    assert_one_line_error(build(tmp_path, text, *options), 2, words)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("volatile double x = call->number; return x * 1.5;", "floating point"),
        ("static _Thread_local long n; return ++n;", "thread-local"),
    ],
    ids=["float", "tls"],
)
def test_what_needs_a_library_says_so(body, words, isa, tmp_path):
    assert_one_line_error(build(tmp_path, plugin(body), isa=isa), 2, words, "add --libc")


TESTS_FIRST = "return p1 == 1 ? work(p2) : 0;"
TESTS_SEVENTH = "switch ((int)p7) { case 64: return work(p1); case 63: work(1); } return 0;"
HELPER = "long helper(long a, long b, long c, long d, long e, long f, long g, long h) { return h; }"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (hook(7), "zpoline"),
        (hook(7, TESTS_FIRST), "zpoline"),
        (HELPER + hook(7, "return helper(p1, p2, p3, p4, p5, p6, p7, 0);"), "zpoline"),
        (hook(8), "svc-hook"),
        (hook(8, TESTS_SEVENTH), "svc-hook"),
        (hook(7, TESTS_SEVENTH), None),
        (hook(8, TESTS_FIRST), None),
        (hook(7) + HELPER + "void* table[] = {helper};", None),
    ],
    ids=range(8),
)
def test_zpoline_or_svc_hook(text, expected, isa, tmp_path):
    source = tmp_path / "a.c"
    source.write_text(text)
    functions = functions_in_code(intermediate_code([source], isa, flags=["-O1", "-fno-inline"]))
    for wanted in ("zpoline", "svc-hook"):
        assert choose_interface(functions, source, wanted) == wanted
    if expected is None:
        with pytest.raises(BadInput, match="cannot tell"):
            choose_interface(functions, source, None)
    else:
        assert choose_interface(functions, source, None) == expected


@pytest.mark.full
@pytest.mark.parametrize(
    "words",
    [
        ("--libc", "-O0", "library_user.c"),
        ("steering_sabre.c",),
        ("--plugin-interface", "zpoline", "steering_zpoline.c"),
    ],
)
def test_with_a_library(words, tmp_path):
    run = lab("build", "--isa", host_isa(), "-o", tmp_path / "out", *words, cwd=PLUGINS)
    assert (run.returncode, run.stderr) == (0, b"")
    assert read_elf(tmp_path / "out").section(".rewritelab.plugin")
