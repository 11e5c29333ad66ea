document.addEventListener("DOMContentLoaded", () => {
  for (const figure of document.querySelectorAll(".fairfer-chart")) {
    const specification = JSON.parse(figure.querySelector("script").textContent);
    const target = figure.appendChild(document.createElement("div"));
    // SVG, because its text can take the page's colour.
    vegaEmbed(target, specification, { renderer: "svg", actions: false }).then(
      () => (figure.dataset.drawn = "true"),
      (error) => {
        target.textContent = figure.getAttribute("aria-label");
        console.error(error);
      },
    );
  }
});
