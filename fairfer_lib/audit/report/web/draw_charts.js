// Draws each chart to fit its box, again whenever the box changes, with links that save it.

const PAPER_WIDTH = 720;

const addTo = (parent, tag, properties) => parent.appendChild(Object.assign(document.createElement(tag), properties));

// The chart with its controls where the reader has put them.
function asSet(chart, view) {
  if (!view || !chart.params) return chart;
  const isControl = (param) => param.bind?.input && !param.select;
  return { ...chart, params: chart.params.map((param) => (isControl(param) ? { ...param, value: view.signal(param.name) } : param)) };
}

async function save(chart, kind) {
  // A file has no page to take its colours from, or to say what it shows.
  const config = JSON.parse(JSON.stringify(chart.config).replaceAll("currentColor", "#000000"));
  const title = chart.title ?? chart.description.split(/\.(?: |$)/)[0];
  const view = await unseenView(await fitChart({ ...chart, title, config, background: "#ffffff" }, PAPER_WIDTH));
  const name = chart.description.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.slice(0, 10).join("-") ?? "chart";
  const href = await view.toImageURL(kind, kind === "png" ? 3 : 1);
  view.finalize();
  Object.assign(document.createElement("a"), { href, download: `${name}.${kind}` }).click();
}

function setUpChart(figure) {
  const chart = JSON.parse(figure.querySelector("script").textContent);
  const plot = addTo(figure, "div", { className: "fairfer-plot" });
  // A form of its own keeps radio buttons apart from other charts'. After Back, a browser would restore the
  // controls without telling the chart, unless autocomplete is off.
  const controls = addTo(figure, "form", { className: "fairfer-controls", autocomplete: "off", onsubmit: () => false });
  const footer = addTo(figure, "div", { className: "fairfer-save" });
  if (chart.params?.some((param) => param.bind === "scales")) {
    addTo(footer, "span", { className: "fairfer-zoom", textContent: "Drag to move. Hold Ctrl and scroll to zoom." });
  }
  let view, drawnWidth;
  for (const kind of ["svg", "png"]) {
    const onclick = () => save(asSet(chart, view), kind);
    addTo(footer, "button", { type: "button", textContent: `Save ${kind.toUpperCase()}`, onclick });
  }

  async function draw() {
    // A chart that is folded away has no width yet.
    const width = plot.clientWidth || drawnWidth || PAPER_WIDTH;
    if (width === drawnWidth) return;
    drawnWidth = width;
    delete figure.dataset.drawn;
    try {
      const fitted = await fitChart(asSet(chart, view), width);
      view?.finalize();
      controls.replaceChildren();
      // SVG, because its text can take the page's colour.
      const tooltip = (_handler, event, _item, value) => showTooltip(event, value);
      view = await embed(plot, fitted, { renderer: "svg", bind: controls, tooltip });
      figure.dataset.drawn = "true";
    } catch (error) {
      plot.textContent = chart.description;
      figure.dataset.drawn = "false";
      console.error(error);
    }
  }
  let queue = draw();
  new ResizeObserver(() => (queue = queue.then(draw))).observe(plot);
}

document.addEventListener("DOMContentLoaded", () => document.querySelectorAll(".fairfer-chart").forEach(setUpChart));
