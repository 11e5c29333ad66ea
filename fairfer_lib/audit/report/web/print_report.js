// Paper can neither unfold nor scroll: everything is opened, and a wide table is made small enough to fit.
(() => {
  const PRINTED_WIDTH = 670; // A4, less the margins, in CSS pixels. US Letter is wider.
  let folded = [];
  addEventListener("beforeprint", () => {
    folded = [...document.querySelectorAll("details:not([open])")];
    for (const fold of folded) fold.open = true;
    const tables = [...document.querySelectorAll("table")];
    for (const table of tables) table.style.width = "min-content";
    const widths = tables.map((table) => table.offsetWidth);
    tables.forEach((table, index) => (table.style = `--fit: ${Math.min(1, PRINTED_WIDTH / widths[index])}`));
  });
  addEventListener("afterprint", () => folded.forEach((fold) => (fold.open = false)));
})();
