// What the workbench and the report both do. page.js or report.js follows this in one script.

// Break a long label into lines, so that a narrow chart keeps room for its bars.
function wrapped(label) {
  return String(label).replace(/(.{1,21})(?: +|$)/g, "$1<br>").replace(/<br>$/, "");
}

function fitNarrow(data, layout) {
  const categories = data.find((trace) => trace.orientation === "h" && typeof trace.y[0] === "string")?.y;
  if (categories) layout.yaxis = { ...layout.yaxis, tickvals: categories, ticktext: categories };
  if (!layout.yaxis?.ticktext) return;
  layout.yaxis.ticktext = layout.yaxis.ticktext.map(wrapped);
  layout.yaxis.tickfont = { size: 11 };
  const lines = Math.max(...layout.yaxis.ticktext.map((label) => label.split("<br>").length));
  layout.height = Math.max(layout.height, 55 + 14 * lines * layout.yaxis.ticktext.length);
}

// Make the marks whose customdata is in `marked` stand out: a frame for a cell, and paler neighbours for the rest.
function showMarked(data, layout, marked) {
  const isMarked = (pick) => marked.some((fields) => JSON.stringify(fields) === JSON.stringify(pick));
  for (const trace of data.filter((each) => each.customdata)) {
    if (trace.type !== "heatmap") {
      trace.selectedpoints = trace.customdata.flatMap((pick, at) => (isMarked(pick) ? [at] : []));
      trace.unselected = { marker: { opacity: 0.3 }, textfont: { color: layout.template.layout.font.color } };
      continue;
    }
    trace.customdata.forEach((row, y) => {
      const x = row.findIndex(isMarked);
      const line = { color: layout.template.layout.font.color, width: 2.5 };
      if (x >= 0) layout.shapes.push({ type: "rect", x0: x - 0.48, x1: x + 0.48, y0: y - 0.48, y1: y + 0.48, line });
    });
  }
}

async function drawChart(Plotly, canvas) {
  const { figure, marked = "[]" } = canvas.dataset;
  const shapes = canvas.closest("[data-shapes]")?.dataset.shapes ?? "[]";
  const { color } = getComputedStyle(canvas); // The theme's text colour, light or dark.
  const width = canvas.clientWidth;
  const drawing = [figure, marked, shapes, color, width].join();
  if (!width || canvas.drawing === drawing) return;
  canvas.drawing = drawing;

  const { data, layout } = JSON.parse(figure);
  Object.assign(layout, { width, shapes: [...(layout.shapes ?? []), ...JSON.parse(shapes)], dragmode: false });
  layout.template.layout.font.color = color;
  for (const trace of data) if (trace.type === "heatmap") trace.textfont = { color, ...trace.textfont };
  if (width < 480) fitNarrow(data, layout);
  if (marked !== "[]") showMarked(data, layout, JSON.parse(marked));
  canvas.style.height = `${layout.height}px`;
  if (canvas.layout && canvas.layout.width !== width) {
    Plotly.purge(canvas); // Or the legend would be placed by the margins of the old width.
    canvas.isListening = false;
  }
  await Plotly.react(canvas, data, layout, { displayModeBar: false, showSendToCloud: false, typesetMath: false });
}

// Scroll `box`, and nothing around it, until `item` is in view: in the middle, or else by as little as will do.
function reveal(box, item, centred = false) {
  if (!box || !item) return;
  const [outer, inner] = [box.getBoundingClientRect(), item.getBoundingClientRect()];
  if (inner.top >= outer.top && inner.bottom <= outer.bottom) return;
  const room = Math.max(outer.height - inner.height, 0);
  box.scrollTop += inner.top - outer.top - (centred ? room / 2 : inner.top < outer.top ? 0 : room);
}

// Open a card at its prediction or, failing that, at its gold answer.
function revealAnswer(card) {
  const passage = card.querySelector(".sw-passage");
  const mark = ["sw-predicted", "sw-gold", "sw-withheld", "sw-plausible"].map((name) => passage?.querySelector(`.${name}`));
  reveal(passage, mark.find(Boolean), true);
}

