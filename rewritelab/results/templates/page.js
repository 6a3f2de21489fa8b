// Conveniences only: the page works without them.
"use strict";
document.documentElement.classList.add("scripted");
const STEPS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
let opener = null;

const openPanel = () => document.querySelector(".panel:target");
const cellOf = (panel) => panel && document.querySelector(`.cell[href="#${panel.id}"]`);

// Tab stops once in each grid, and not at each of its hundreds of cells.
function makeTabStop(cell) {
  for (const other of cell.closest("table").querySelectorAll('.cell[tabindex="0"]')) {
    other.tabIndex = -1;
  }
  cell.tabIndex = 0;
}

function neighbor(cell, [down, right]) {
  const slot = cell.closest("td");
  const sibling = down + right > 0 ? cell.nextElementSibling : cell.previousElementSibling;
  if (down && sibling) return sibling;
  const rows = cell.closest("table").rows;
  let row = slot.parentElement.rowIndex + down;
  let column = slot.cellIndex + right;
  for (; rows[row] && (down || rows[row].cells[column]); row += down, column += right) {
    const found = rows[row].cells[column]?.querySelector(".cell");
    if (found) return found;
  }
  return cell;
}

function markOpenCell() {
  document.querySelector(".cell[aria-current]")?.removeAttribute("aria-current");
  cellOf(openPanel())?.setAttribute("aria-current", "true");
}

function closePanel() {
  const panel = openPanel();
  const back = opener?.hash === `#${panel.id}` ? opener : cellOf(panel);
  location.replace("#closed");
  back.focus();
}

async function copy(button) {
  const code = button.parentElement.querySelector("code");
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected"; // the clipboard is closed to pages served over plain HTTP
  }
}

for (const table of document.querySelectorAll(".grid table")) {
  for (const cell of table.querySelectorAll(".cell")) cell.tabIndex = -1;
  makeTabStop(table.querySelector(".cell.fails") ?? table.querySelector(".cell"));
}

addEventListener("focusin", ({ target }) => target.matches?.(".cell") && makeTabStop(target));
addEventListener("hashchange", markOpenCell);
addEventListener("load", markOpenCell);

addEventListener("click", (event) => {
  const control = event.target.closest("a, button");
  if (control?.matches(".copy")) {
    copy(control);
  } else if (control?.matches(".close")) {
    event.preventDefault();
    closePanel();
  } else if (control) {
    opener = control;
  }
});

addEventListener("keydown", (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key === "Escape" && openPanel()) {
    closePanel();
  } else if (event.key in STEPS && event.target.matches(".cell")) {
    event.preventDefault();
    neighbor(event.target, STEPS[event.key]).focus();
  }
});
