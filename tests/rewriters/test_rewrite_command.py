import json
import random
import struct
import subprocess

import pytest

from rewritelab.isa import host_isa
from rewritelab.isa.elf import read_elf
from rewritelab.isa.errors import BadInput, Refusal
from rewritelab.rewriters import parse_defense, read_manifest, rewrite
from tests.support.commands import assert_one_line_error, lab
from tests.support.debian import busybox
from tests.support.rewriting import assert_passes, rewritten
from tests.support.toolchains import compile_guest


def small(isa=None):
    return compile_guest("rewriting/control_flow.c", isa or host_isa(), libc="musl")


def test_the_report_counts_functions_and_gives_reasons(isa, tmp_path):
    arguments = ("rewrite", "--defense", "shadow-stack", "-o", tmp_path / "out")
    [result] = json.loads(lab(*arguments, "--json", "-", small(isa)).stdout)["results"]
    reasons = {function["name"]: function["reason"] for function in result["left"]}
    assert any("switches stacks" in r or "computed" in r for r in reasons.values())
    assert "by_labels" not in reasons and "falling_switch" not in reasons
    assert result["protected"] == result["functions"] - len(result["left"]) > 50
    text = lab(*arguments, small(isa)).stdout.decode()
    assert f"protected {result['protected']} of {result['functions']} functions" in text
    assert all(reason in text for reason in reasons.values())


def test_the_output_is_repeatable_and_well_formed(isa, tmp_path):
    first = rewritten(busybox(isa), "shadow-stack", tmp_path)
    rewrite(busybox(isa), "shadow-stack:kind=parallel,offset=random", tmp_path / "second")
    assert first.read_bytes() == (tmp_path / "second").read_bytes()
    checked = subprocess.run(["readelf", "-hlSW", first], capture_output=True, check=True)
    assert checked.stderr == b""


def test_bodies_really_move(isa, tmp_path):
    original, output = read_elf(small(isa)), read_elf(rewritten(small(isa), "relocate", tmp_path))
    symbol = next(s for s in original.symbols if s.name == "main")
    [moved] = [f for f in read_manifest(output).functions if f.address == symbol.address]
    text = original.section(".text")
    start = text.offset + symbol.address - text.address
    before, after = (elf.data[start : start + symbol.size] for elf in (original, output))
    assert sum(a != b for a, b in zip(before, after, strict=True)) > symbol.size / 2
    assert moved.moved_size >= symbol.size / 2


def test_a_file_without_section_headers(isa, tmp_path):
    data = bytearray(compile_guest("rewriting/control_flow.c", isa).read_bytes())
    struct.pack_into("<Q", data, 0x28, 0)
    struct.pack_into("<HH", data, 0x3C, 0, 0)
    (tmp_path / "bare").write_bytes(data)
    assert_passes("qemu", rewritten(tmp_path / "bare", "shadow-stack", tmp_path))


def test_damaged_files_never_crash_the_engine(isa, tmp_path):
    original, chance = small(isa).read_bytes(), random.Random(1)
    outcomes = set()
    for _ in range(60):
        data = bytearray(original)
        region = chance.choice([range(600), range(len(data)), range(len(data) - 1500, len(data))])
        for _ in range(chance.choice([1, 8, 300])):
            data[chance.choice(region)] = chance.randrange(256)
        (tmp_path / "damaged").write_bytes(data)
        try:
            rewritten(tmp_path / "damaged", "shadow-stack", tmp_path)
            outcomes.add("rewritten")
        except (BadInput, Refusal):
            outcomes.add("turned down")
    assert outcomes == {"rewritten", "turned down"}


def test_a_rewritten_file_is_refused(tmp_path):
    once = rewritten(small(), "relocate", tmp_path)
    result = lab("rewrite", "--defense", "relocate", "-o", tmp_path / "twice", once)
    assert_one_line_error(result, 1, str(once), "already rewritten")
    assert not (tmp_path / "twice").exists()


def test_the_input_is_never_overwritten(tmp_path):
    program = tmp_path / "program"
    program.write_bytes(small().read_bytes())
    (tmp_path / "link").symlink_to(program)
    for output in (program, tmp_path / "link"):
        result = lab("rewrite", "--defense", "relocate", "-o", output, program)
        assert_one_line_error(result, 2, "overwrite the input")
    assert program.read_bytes() == small().read_bytes()


def test_a_truncated_file_leaves_no_output(tmp_path):
    (tmp_path / "cut").write_bytes(small().read_bytes()[:5000])
    result = lab("rewrite", "--defense", "relocate", "-o", tmp_path / "out", tmp_path / "cut")
    assert_one_line_error(result, 2, "cut", "truncated")
    assert [path.name for path in tmp_path.iterdir()] == ["cut"]


@pytest.mark.parametrize(
    ("spec", "hint"),
    [
        ("shadowstack", "did you mean 'shadow-stack'"),
        ("shadow-stack:ofset=random", "did you mean 'offset'"),
        ("shadow-stack:offset=randm", "did you mean 'random'"),
        ("shadow-stack:offset", "needs a value"),
        ("relocate:x=1", "takes no options"),
        ("relocate+relocate", "twice"),
        ("none+relocate", "no defense"),
        ("", "unknown defense"),
    ],
)
def test_a_mistaken_spec_gets_a_hint(spec, hint):
    with pytest.raises(BadInput, match=hint):
        parse_defense(spec)
