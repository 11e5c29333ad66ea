// Tables that are wider than their box say so, and keep in view the columns that name their rows.

const KEY_SHARE = 0.6;

function fitTable(box, hint) {
  const rows = [...box.querySelectorAll("tr")];
  box.querySelectorAll(".fairfer-key").forEach((cell) => cell.classList.remove("fairfer-key"));
  hint.hidden = box.scrollWidth <= box.clientWidth + 1;
  if (hint.hidden) return;
  const keys = [...rows.at(-1).cells].slice(0, box.dataset.keys ?? 1);
  const pin = (column, left) =>
    rows.forEach(({ cells }) => {
      cells[column]?.classList.add("fairfer-key");
      cells[column]?.style.setProperty("--left", `${left}px`);
    });
  let left = 0;
  for (const [column, cell] of keys.entries()) {
    // The first always stays: its text wraps. The others must leave room for the values.
    if (column && left + cell.offsetWidth > KEY_SHARE * box.clientWidth) break;
    pin(column, left);
    left += cell.getBoundingClientRect().width;
  }
}

document.addEventListener("DOMContentLoaded", () => {
  for (const box of document.querySelectorAll(".fairfer-table, .pst-scrollable-table-container")) {
    const hint = Object.assign(document.createElement("div"), { className: "fairfer-scrolls", hidden: true });
    hint.textContent = "Scroll sideways for more columns →";
    box.before(hint);
    new ResizeObserver(() => requestAnimationFrame(() => fitTable(box, hint))).observe(box);
  }
});
