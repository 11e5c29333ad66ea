// Guesses that come before a result, tables that become cards on a phone, links that stay put, and search snippets.

(() => {
  const add = (parent, tag, properties) => parent.appendChild(Object.assign(document.createElement(tag), properties));

  const arrival = performance.getEntriesByType("navigation")[0]?.type;

  function askFirst(box) {
    const { choices, right } = JSON.parse(box.dataset.guess);
    const question = `${location.pathname} ${box.querySelector("p").textContent}`;
    const result = box.querySelector("details");
    const outputs = [...box.closest(".cell_output").children];
    const waiting = outputs.slice(outputs.findIndex((output) => output.contains(box)) + 1);
    // The rest of the section would give the result away too.
    for (let next = box.closest(".cell"); (next = next.nextElementSibling); ) waiting.push(next);
    waiting.forEach((part) => part.classList.add("fairfer-waits"));

    result.querySelector("summary").remove();
    result.remove();
    const buttons = add(box, "div");
    const said = add(box, "p", { role: "status", tabIndex: -1 });
    const reveal = (choice) => {
      buttons.remove();
      const verdict = choice === right ? "and you were right" : "but the result is";
      said.append(choice ? `You chose “${choice}”, ${verdict}: ` : "", ...result.childNodes);
      waiting.forEach((part) => part.classList.remove("fairfer-waits"));
    };
    // Back finds the guess again, and a new visit asks anew. Sphinx clears the history's own state.
    const choose = (choice) => {
      reveal(choice);
      said.focus({ preventScroll: true });
      sessionStorage.setItem(question, choice);
    };
    for (const choice of choices) add(buttons, "button", { textContent: choice, onclick: () => choose(choice) });
    add(buttons, "button", { textContent: "Just show me", className: "skip", onclick: () => choose("") });
    if (arrival === "back_forward" && sessionStorage.getItem(question) !== null) reveal(sessionStorage.getItem(question));
  }

  function allowCards(table) {
    const headings = [...table.querySelectorAll("thead th")].map((heading) => heading.textContent.trim());
    const cells = [...table.querySelectorAll("tbody td")];
    if (!cells.some((cell) => cell.textContent.trim().split(/\s+/).length >= 6)) return;
    table.classList.add("fairfer-cards");
    for (const cell of cells) {
      if (cell.cellIndex && headings[cell.cellIndex]) cell.dataset.heading = headings[cell.cellIndex];
    }
  }

  // Charts and formulas are drawn after the browser has jumped to a link's target, and would push it away.
  function holdTarget() {
    const target = document.getElementById(decodeURIComponent(location.hash.slice(1)));
    if (!target || arrival !== "navigate") return;
    const watcher = new ResizeObserver(() => target.scrollIntoView({ behavior: "instant" }));
    watcher.observe(document.querySelector(".bd-article"));
    for (const event of ["wheel", "pointerdown", "keydown"]) addEventListener(event, () => watcher.disconnect());
  }

  // A search result quotes what a reader would see on the page.
  function quoteOnlyProse() {
    const toText = Search.htmlToText;
    Search.htmlToText = (html, anchor) => {
      const page = new DOMParser().parseFromString(html, "text/html");
      page.querySelectorAll(".cell_input, details, .solution, .fairfer-guess").forEach((part) => part.remove());
      return toText(page.documentElement.outerHTML, anchor);
    };
  }

  document.addEventListener("DOMContentLoaded", () => {
    holdTarget();
    if (typeof Search !== "undefined") quoteOnlyProse();
    document.querySelectorAll(".fairfer-guess").forEach(askFirst);
    document.querySelectorAll("table.table").forEach(allowCards);
  });
})();
