"""Fuzzes the ELF reader with libFuzzer, under ASan and UBSan."""

import os
import re
import shutil
import subprocess

import pytest

from rewritelab.isa import ISAS
from tests.support.cache import ROOT
from tests.support.running import behave

RUNS = int(os.environ.get("REWRITELAB_FUZZ_RUNS", "300000"))
SMALL = ("-Os", "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=4096")


@pytest.mark.full
def test_the_elf_reader_survives(tmp_path):
    fuzzer, corpus = tmp_path / "fuzzer", tmp_path / "corpus"
    flags = ["-std=c++20", "-O1", "-g", "-I.", "-D_GLIBCXX_ASSERTIONS"]
    flags += ["-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    sources = ["tests/fuzz/elf_fuzzer.cc", "isa/elf.cc"]
    subprocess.run(["clang++", *flags, *sources, "-o", fuzzer], check=True, cwd=ROOT)
    corpus.mkdir()
    for isa in ISAS:
        for link in ("dynamic", "pie", "shared"):
            shutil.copy(behave(isa, link=link, flags=SMALL), corpus / f"{isa}-{link}")
    command = [fuzzer, corpus, "-seed=1", f"-runs={RUNS}", "-timeout=10", "-malloc_limit_mb=64"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr[-4000:]
    first, *_, last = map(int, re.findall(r" cov: (\d+)", result.stderr))
    assert last > first, "the fuzzer found no path that its seeds do not take"
