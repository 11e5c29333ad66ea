// Paper can neither unfold nor scroll: everything is opened, and a wide table is made small enough to fit.
(() => {
  const PRINTED_REMS = 44; // A4 has room for 51 in print's 10 pt. The rest saves rows' names from wrapping.
  let folded = [];
  addEventListener("beforeprint", () => {
    folded = [...document.querySelectorAll("details:not([open])")];
    for (const fold of folded) fold.open = true;
    const tables = [...document.querySelectorAll("table")];
    for (const table of tables) table.style.width = "min-content";
    const widths = tables.map((table) => table.offsetWidth);
    const room = PRINTED_REMS * parseFloat(getComputedStyle(document.documentElement).fontSize);
    tables.forEach((table, index) => (table.style = `--fit: ${Math.min(1, room / widths[index])}`));
  });
  addEventListener("afterprint", () => folded.forEach((fold) => (fold.open = false)));
})();
