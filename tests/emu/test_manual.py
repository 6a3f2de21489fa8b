"""docs/system-calls.md is what the emulator's table says."""

import re

from tests.emu.manual import PAGE, current_text


def test_the_page_is_current():
    assert PAGE.read_text() == current_text(), "run: .venv/bin/python -m tests.emu.manual"


def test_every_row_is_one_call_of_some_isa():
    rows = re.findall(r"^\| `(\w+)` \|([\d |]*)", current_text(), re.MULTILINE)
    assert [name for name, numbers in rows if not re.search(r"\d", numbers)] == []
    assert len({name for name, _ in rows}) == len(rows) > 200
