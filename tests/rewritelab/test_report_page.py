"""The HTML report in a real browser, and the README's picture."""

import os
import re
import runpy
import shutil
from itertools import product
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect, sync_playwright

from rewritelab import cells
from rewritelab.attacks.expectations import expectations
from rewritelab.isa import ISAS
from rewritelab.results.grids import grids_of
from rewritelab.results.html import html_of
from rewritelab.results.reading import read_document
from rewritelab.results.review import review_of
from tests.support.cache import ROOT
from tests.support.results import HOSTILE, RELEASED, SPELLED_OUT, cell, document, verified

OFFLINE = (
    "--disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)
DETAILED = cell(
    "rop",
    "succeeded",
    expected="blocked",
    expectation={"verdict": "blocked", "reason": "The copy differs.", "source": "Table 2.1"},
    steps=[{"name": "find gadgets", "detail": "three of them", "listing": ["ld a0, 8(sp)", "ret"]}],
    controls={"undefended_attack": True, "benign_dialogue": None},
    output={"stdout": "the victim's words", "stderr": ""},
)
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert path, "install chromium, or name it in $CHROMIUM"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=OFFLINE.split())


@pytest.fixture
def show(browser, tmp_path):
    """Also holds every page to loading nothing, and to its own security policy."""
    path, pages, troubles = tmp_path / "report.html", [], []

    def opened(results, **options):
        path.write_bytes(html_of(review_of(results)))
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(120_000)
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("request", lambda asked: asked.url == path.as_uri() or troubles.append(asked.url))
        page.goto(path.as_uri())
        return page

    yield opened
    for page in pages:
        page.close()
    assert not troubles


def test_a_click_explains_a_failure_even_without_scripts(show):
    page = show(document(cell("brop"), DETAILED), java_script_enabled=False)
    assert page.inner_text("h1").endswith("Failed: 1 cell needs attention")
    assert "succeeded, but expected blocked" in page.inner_text("main > section")
    assert page.locator(".cell").all_inner_texts() == ["✓ check", "! GOAL"]
    expect(page.locator(".panel:visible")).to_have_count(0)
    page.click(".cell.fails")
    text = page.inner_text(".panel:visible")
    for words in (
        "why it is succeeded",
        "The copy differs.",
        "Table 2.1",
        "rewritelab attack rop",
        "find gadgets",
        "ld a0, 8(sp)\nret",
        "✓ passed",
        "not run",
        "the victim's words",
    ):
        assert words in text
    page.click(".panel:visible .close")
    expect(page.locator(".panel:visible")).to_have_count(0)


def test_the_keyboard_in_a_thousand_cells_on_a_narrow_dark_screen(show):
    results = [
        cell(f"attack-{attack}", isa=isa.name, defense=f"defense-{defense}")
        for isa, attack, defense in product(ISAS, range(17), range(21))
        if (attack, defense) != (1, 0)
    ]
    page = show(document(*results), viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert page.locator(".cell").count() == len(results) > 1000
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 21, 28)"
    for key in ("Tab", "Tab", "ArrowUp", "ArrowLeft", "ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    panel = page.locator(".panel:target")
    expect(panel).to_contain_text("attack-2 against defense-1")
    expect(panel).to_contain_text(ISAS[1].name)
    assert panel.bounding_box()["width"] == 360
    page.keyboard.press("Escape")
    expect(panel).to_have_count(0)
    assert page.get_attribute(":focus", "aria-label") == "attack-2 against defense-1: blocked"


def poisoned(value, key=None):
    if isinstance(value, dict):
        return {name: poisoned(each, name) for name, each in value.items()}
    if isinstance(value, list):
        return [poisoned(each) for each in value]
    is_free_text = isinstance(value, str) and key not in ("verdict", "expected", "kind")
    return HOSTILE if is_free_text else value


@pytest.mark.parametrize("kind", ["matrix", "verify"])
def test_hostile_text_stays_text(show, kind):
    (different,) = read_document(RELEASED / "different.json").results
    result = DETAILED if kind == "matrix" else verified("x", text="") | different
    page = show(document(poisoned(result)))
    page.click(".cell")
    assert page.inner_text(".panel:target .replay code") == SPELLED_OUT
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    assert page.title() == f"Failed · rewritelab {kind}"
    assert not set(page.text_content("body")) & set("\x1b\u202e")


def test_verify_opens_with_the_first_difference(show):
    page = show(read_document(RELEASED / "different.json"))
    assert "stdout, line 1, byte 0" in page.inner_text("#attention")
    assert page.locator("#attention pre").all_inner_texts() == [r'"hi\n"', "(nothing more)"]
    page.click("#attention a")
    expect(page.locator(".panel:target")).to_contain_text("stdout 3 bytes")


def drawn(svg):
    """The verdict that the picture shows for each title on each ISA."""
    verdicts = {}
    for element in ElementTree.fromstring(svg):
        if element.get("class") == "title":
            isas = element.text.split(", ")
        elif element.tag.endswith("}g"):
            title, _, label = element
            assert ("GOAL" in label.text) == (element.get("class") == "succeeded")
            verdicts |= {(isa, title.text): element.get("class") for isa in isas}
    return verdicts


def test_the_readme_shows_the_expected_matrix():
    """If not, draw it again: docs/draw_matrix.py says how."""
    planned = [
        cell(
            each.attack.name,
            expectations()[each.attack.name, each.defense.canonical].verdict,
            isa=each.isa.name,
            defense=str(each.defense),
        )
        for each in cells.plan()
    ]
    expected = {(r["isa"], f"{r['attack']} against {r['defense']}"): r["verdict"] for r in planned}
    assert "(docs/matrix.svg)" in (ROOT / "README.md").read_text()
    assert drawn((ROOT / "docs/matrix.svg").read_text()) == expected
    picture = runpy.run_path(ROOT / "docs/draw_matrix.py")["picture"]
    planned[-1] = planned[-1] | {"verdict": "error"}
    *_, last = expected
    assert drawn(picture(grids_of(review_of(document(*planned))))) == expected | {last: "error"}


def test_a_real_cell_draws_its_stack_and_its_layouts(show, isa):
    plan = cells.plan([isa.name], ["stack-smash"], ["rerandomize:trigger=io"])
    [result] = (each.as_json() for each in cells.run_cells(plan))
    page = show(document(result))
    page.click(".cell")
    rows = page.locator(".stack .written").all_inner_texts()
    assert '"AAAAAAAA"' in rows[-1]
    assert re.fullmatch(r"\d+\tserve\+0x\w+\thand_over", rows[0])
    moves = result["pictures"]["layout"]
    assert {"serve", "edit_note", "hand_over"} <= {move["function"] for move in moves}
    assert page.locator(".layout path").count() == len(moves)
    orders = (sorted(moves, key=lambda move: move[side]) for side in ("before", "after"))
    assert next(orders) != next(orders)


def test_nothing_is_drawn_that_did_not_happen(isa):
    [result] = cells.run_cells(cells.plan([isa.name], ["function-reuse"], ["fine-aslr"]))
    assert result.as_json()["pictures"] == {"stack": (), "layout": ()}
