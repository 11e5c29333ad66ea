// Rearranges a Vega-Lite chart for a box of a given width: text wraps, panels reflow and plots narrow.

const NARROWEST_PLOT = 150;
const WIDEST_PANEL = 480;
const NARROWEST_CELL = 34;
const LINE_HEIGHT = 13;
const PADDING = 12;

const pen = document.createElement("canvas").getContext("2d");
pen.font = "500 12px system-ui, sans-serif";
const widthOf = (text) => pen.measureText(text).width;

function wrap(text, room) {
  const lines = [""];
  const words = String(text).split(/(?<= )/);
  for (const word of words.flatMap((word) => (widthOf(word.trim()) > room ? [...word] : [word]))) {
    if (lines.at(-1) && widthOf((lines.at(-1) + word).trim()) > room) lines.push("");
    lines[lines.length - 1] += word;
  }
  return lines.map((line) => line.trim());
}

// Expressions that give a guide's label as several lines, and the shift that centres them.
function wrappedLabels(names, room, label) {
  const long = names.map(String).filter((name) => widthOf(name) > room);
  const lines = long.map((name) => wrap(name, room));
  const at = `indexof(${JSON.stringify(long)}, ${label})`;
  const pick = (values, otherwise) => `${at} < 0 ? ${otherwise} : ${JSON.stringify(values)}[${at}]`;
  return {
    text: pick(lines, label),
    shift: pick(lines.map(({ length }) => ((1 - length) * LINE_HEIGHT) / 2), 0),
    tallest: Math.max(1, ...lines.map(({ length }) => length)),
  };
}

const isDiscrete = (encoding) => ["nominal", "ordinal"].includes(encoding?.type);
const partsOf = (view) => view.concat ?? view.vconcat ?? view.hconcat ?? (view.spec ? [view.spec] : []);
const viewsIn = (view) => [view, ...partsOf(view).flatMap(viewsIn)];
const plotsIn = (view) => viewsIn(view).filter((part) => part.mark || part.layer);
const layersIn = (view) => [view, ...(view.layer ?? []).flatMap(layersIn)];
const encodingsIn = (plot, channel) => layersIn(plot).flatMap((layer) => layer.encoding?.[channel] ?? []);

function namesOf(chart, encoding) {
  if (Array.isArray(encoding.scale?.domain)) return encoding.scale.domain;
  const rows = Object.values(chart.datasets ?? {}).flatMap((rows) => (Array.isArray(rows) ? rows : []));
  const present = new Set(rows.map((row) => row[encoding.field]).filter((name) => name != null));
  const first = Array.isArray(encoding.sort) ? encoding.sort.filter((name) => present.has(name)) : [];
  return [...new Set([...first, ...present])];
}

// Turns a view into a container of its own plot, and returns that plot.
function takePlot(view) {
  const plot = {};
  for (const key of ["mark", "layer", "encoding", "width", "height"]) {
    if (key in view) plot[key] = view[key];
    delete view[key];
  }
  return plot;
}

// Every way of putting panels in a row becomes one that has a number of columns.
function allowReflow(chart) {
  for (const view of viewsIn(chart)) {
    const { column, facet, row } = view.encoding ?? {};
    if ((column ?? facet) && !row) {
      delete view.encoding.column;
      delete view.encoding.facet;
      const { columns, ...field } = column ?? facet;
      Object.assign(view, { spec: takePlot(view), facet: field, columns: columns ?? view.columns });
    }
    if (view.facet?.column && !view.facet.row) view.facet = view.facet.column;
    if (view.hconcat) view.concat = view.hconcat;
    delete view.hconcat;
    if (view.concat) view.columns ??= view.concat.length;
    if (view.facet?.field) view.columns ??= namesOf(chart, view.facet).length;
  }
  for (const plot of plotsIn(chart)) {
    const sized = layersIn(plot).filter((layer) => layer.width);
    const width = sized[0]?.width ?? (encodingsIn(plot, "x").some(isDiscrete) ? { step: 20 } : 300);
    sized.forEach((layer) => delete layer.width);
    plot.width = width === "container" ? WIDEST_PANEL : width;
  }
}

function wrapRowLabels(chart, room) {
  for (const plot of plotsIn(chart)) {
    for (const y of encodingsIn(plot, "y").filter((y) => isDiscrete(y) && y.axis !== null)) {
      const names = namesOf(chart, y);
      const { text, shift, tallest } = wrappedLabels(names, room, "datum.label");
      if (tallest === 1) continue;
      y.axis = { labelExpr: text, labelOffset: { expr: shift }, labelLineHeight: LINE_HEIGHT, ...y.axis };
      const row = tallest * LINE_HEIGHT + 8;
      if (typeof plot.height === "number") plot.height = Math.max(plot.height, row * names.length);
      else if (!encodingsIn(plot, "yOffset").length) plot.height = { step: Math.max(plot.height?.step ?? 0, row) };
    }
  }
}

function wrapLegends(chart, room) {
  const entry = 44; // A symbol, and the gaps on either side of it.
  for (const channel of ["color", "shape", "strokeDash", "fill", "stroke"]) {
    for (const series of plotsIn(chart).flatMap((plot) => encodingsIn(plot, channel))) {
      if (!isDiscrete(series) || series.legend === null) continue;
      const names = namesOf(chart, series);
      const widest = Math.max(40, ...names.map(widthOf));
      series.legend = {
        labelExpr: wrappedLabels(names, room - entry, "datum.label").text,
        ...series.legend,
        orient: series.legend?.orient === "bottom" ? "bottom" : "top",
        columns: Math.max(1, Math.floor(room / (widest + entry))),
      };
    }
  }
}

function wrapTitles(chart, box) {
  const lines = (title, room) => (typeof title === "string" && widthOf(title) > room ? wrap(title, room) : title);
  for (const view of viewsIn(chart)) {
    const room = Math.min(box, ...plotsIn(view).map((plot) => plotWidth(chart, plot) + 30));
    if (view.title) view.title = lines(view.title, room * 0.85);
    if (view.facet?.field) {
      const { text } = wrappedLabels(namesOf(chart, view.facet), room * 0.9, "datum.value");
      view.facet.header = { labelExpr: text, ...view.facet.header };
    }
    for (const x of encodingsIn(view, "x")) if (x.title) x.title = lines(x.title, room);
    for (const y of encodingsIn(view, "y")) if (y.title && view.height > 0) y.title = lines(y.title, view.height);
  }
}

function columnNames(chart, plot) {
  const x = encodingsIn(plot, "x").find(isDiscrete);
  return x ? namesOf(chart, x) : [];
}

const plotWidth = (chart, plot) => (plot.width.step ? plot.width.step * columnNames(chart, plot).length : plot.width);

// A grid too wide for its numbers to be read continues underneath, with its row labels again.
function foldGrid(chart, room) {
  const names = columnNames(chart, chart);
  const blocks = Math.ceil(names.length / Math.max(1, Math.floor(room / NARROWEST_CELL)));
  const size = Math.ceil(names.length / blocks);
  const { field } = encodingsIn(chart, "x").find(isDiscrete);
  const plot = { ...takePlot(chart), width: { step: NARROWEST_CELL } };
  chart.vconcat = Array.from({ length: blocks }, (_, block) => ({
    ...structuredClone(plot),
    transform: [{ filter: { field, oneOf: names.slice(block * size, (block + 1) * size) } }],
  }));
  return chart;
}

function arranged(original, box, columns, scale) {
  const chart = copyOf(original);
  for (const view of viewsIn(chart).filter((view) => view.columns)) {
    view.columns = Math.min(view.columns, columns);
    // A panel far above the only axis cannot be read.
    if (view.facet && view.columns < namesOf(chart, view.facet).length) {
      view.resolve = { ...view.resolve, axis: { x: "independent", ...view.resolve?.axis } };
    }
  }
  for (const plot of plotsIn(chart)) {
    const { step } = plot.width;
    plot.width = step ? { ...plot.width, step: Math.floor(step * Math.min(scale, 1)) } : Math.floor(plot.width * scale);
  }
  wrapTitles(chart, box);
  return chart;
}

const copyOf = ({ datasets, ...rest }) => ({ ...structuredClone(rest), ...(datasets && { datasets }) });
const embed = async (element, chart, options) =>
  (await vegaEmbed(element, chart, { actions: false, defaultStyle: false, ...options })).view;
const unseenView = (chart) => embed(document.createElement("div"), chart, { renderer: "none", tooltip: false });

// How much of the chart's width lies to the left of its plots, and in all. Legends are fitted afterwards.
async function measure(chart) {
  const view = await unseenView({ ...chart, config: { ...chart.config, legend: { disable: true } } });
  const { x1, x2 } = view.scenegraph().root.bounds;
  view.finalize();
  return { left: -x1, width: x2 - x1 + PADDING };
}

async function fitChart(original, box) {
  const chart = copyOf(original);
  chart.autosize = { type: "pad", resize: true }; // A control may change the size of the legend.
  allowReflow(chart);
  wrapRowLabels(chart, Math.min(0.36 * box, 240));

  const plots = plotsIn(chart);
  const natural = Math.max(...plots.map((plot) => plotWidth(chart, plot)), 1);
  const smallest = Math.min(
    1,
    Math.max(...plots.map(({ width }) => (width.step ? NARROWEST_CELL / width.step : NARROWEST_PLOT / width))),
  );
  const most = Math.max(1, ...viewsIn(chart).map((view) => view.columns ?? 1));
  const possible = Math.max(1, Math.min(most, Math.floor(box / (natural * smallest))));
  for (let columns = possible; ; columns--) {
    let scale = columns < most && !plots[0].width.step ? Math.max(1, WIDEST_PANEL / columns / natural) : 1;
    let fitted, size;
    for (let attempt = 0; attempt < 4; attempt++) {
      fitted = arranged(chart, box, columns, scale);
      size = await measure(fitted);
      if (size.width <= box || scale <= smallest) break;
      scale = Math.max(smallest, scale - (size.width - box + 2) / (natural * columns));
    }
    if (size.width > box && columns > 1) continue;
    if (size.width > box && fitted.width?.step && columnNames(fitted, fitted).length) {
      foldGrid(fitted, box - (size.width - plotWidth(fitted, fitted)));
    }
    wrapLegends(fitted, box - size.left - PADDING);
    return fitted;
  }
}
