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

// The height that is left for a chart in the workbench's view, so that its lower axis shows without scrolling.
function roomFor(canvas) {
  const view = canvas.closest(".sw-view");
  if (!view) return Infinity;
  const room = Math.round(view.getBoundingClientRect().bottom - canvas.getBoundingClientRect().top - view.scrollTop) - 8;
  return room < 170 ? Infinity : Math.max(room, 200);
}

async function drawChart(Plotly, canvas) {
  const { figure, marked = "[]" } = canvas.dataset;
  const shapes = canvas.closest("[data-shapes]")?.dataset.shapes ?? "[]";
  const { color } = getComputedStyle(canvas); // The theme's text colour, light or dark.
  const [width, room] = [canvas.clientWidth, roomFor(canvas)];
  const drawing = [figure, marked, shapes, color, width, room].join();
  if (!width || canvas.drawing === drawing) return;
  canvas.drawing = drawing;

  const { data, layout } = JSON.parse(figure);
  Object.assign(layout, { width, shapes: [...(layout.shapes ?? []), ...JSON.parse(shapes)], dragmode: false });
  layout.template.layout.font.color = color;
  for (const trace of data) if (trace.type === "heatmap") trace.textfont = { color, ...trace.textfont };
  if (data.every((trace) => trace.orientation !== "h") && !layout.yaxis?.ticktext) layout.height = Math.min(layout.height, room);
  if (width < 480) fitNarrow(data, layout);
  if (marked !== "[]") showMarked(data, layout, JSON.parse(marked));
  canvas.style.height = `${layout.height}px`;
  if (canvas.layout && (canvas.layout.width !== width || canvas.layout.height !== layout.height)) {
    Plotly.purge(canvas); // Or the legend would be placed by the margins of the old width.
    canvas.isListening = false;
  }
  await Plotly.react(canvas, data, layout, { displayModeBar: false, showSendToCloud: false, typesetMath: false, doubleClick: false, showTips: false });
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


// The rules of dashboards/filters: letter case, accents, vowel marks and punctuation don't matter.
function searchable(text, punctuation = "") {
  const marks = /[\u0300-\u036f\u0591-\u05bd\u05bf-\u05c2\u05c4-\u05c7\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06edʼ]/g;
  const plain = text.normalize("NFKD").toLowerCase().replace(marks, "").replace(/ß/g, "ss").replace(/ς/g, "σ");
  return plain.replace(/\p{P}/gu, punctuation);
}

function searchWords(typed) {
  return searchable(typed.replace(/['‘’]|(?<=[0-9])[.,](?=[0-9])/g, ""), " ").split(/\s+/).filter(Boolean);
}

// The ranges of a text node that hold one of the words. A short Latin word must be whole, or "a" would mark everything.
function matchesIn(node, words) {
  const places = [];
  let plain = "";
  for (const { 0: character, index } of node.data.matchAll(/./gsu)) {
    const kept = searchable(character);
    plain += kept;
    for (let count = 0; count < kept.length; count++) places.push([index, index + character.length]);
  }
  const ranges = [];
  for (const word of words) {
    for (let at = plain.indexOf(word); at >= 0; at = plain.indexOf(word, at + word.length)) {
      const [start, end] = [places[at][0], places[at + word.length - 1][1]];
      if (/^\w{1,3}$/.test(word) && /\w/.test((node.data[start - 1] ?? "") + (node.data[end] ?? ""))) continue;
      ranges.push(new StaticRange({ startContainer: node, startOffset: start, endContainer: node, endOffset: end }));
    }
  }
  return ranges;
}

// Mark what a search found. A highlight leaves the markup alone, so offsets in the passage still hold.
function markMatches(root, typed) {
  if (!CSS.highlights) return;
  if (!CSS.highlights.has("sw-found")) CSS.highlights.set("sw-found", new Highlight());
  const [found, words] = [CSS.highlights.get("sw-found"), searchWords(typed)];
  for (const range of root.foundRanges ?? []) found.delete(range);
  root.foundRanges = [];
  for (const part of words.length ? root.querySelectorAll(".sw-asked, .sw-question, .sw-passage, .sw-line bdi") : []) {
    const texts = document.createTreeWalker(part, NodeFilter.SHOW_TEXT);
    const telling = part.matches(".sw-passage") ? words.filter((word) => !/^[a-z]{1,3}$/.test(word)) : []; // Not every "the".
    while (texts.nextNode()) root.foundRanges = root.foundRanges.concat(matchesIn(texts.currentNode, telling.length ? telling : words));
  }
  for (const range of root.foundRanges) found.add(range);
}
