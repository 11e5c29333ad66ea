// Fits each slide to the window, and turns them with the keyboard or a presenter's remote.
(() => {
  const slides = [...document.querySelectorAll("section")];
  const STEPS = { ArrowRight: 1, ArrowDown: 1, PageDown: 1, " ": 1, ArrowLeft: -1, ArrowUp: -1, PageUp: -1 };

  const fit = () => document.body.style.setProperty("--scale", Math.min(innerWidth / 960, innerHeight / 540));
  addEventListener("resize", fit);
  fit();

  addEventListener("keydown", (event) => {
    // A slider keeps the arrow keys, and the browser its shortcuts.
    const isTaken = event.altKey || event.ctrlKey || event.metaKey || (event.target.form && !event.key.startsWith("Page"));
    if (isTaken || !STEPS[event.key]) return;
    event.preventDefault();
    const current = slides.findIndex((slide) => slide.getBoundingClientRect().bottom > innerHeight / 2);
    const next = slides[current + STEPS[event.key]];
    if (next) location.replace(`#${next.id}`);
  });
})();
