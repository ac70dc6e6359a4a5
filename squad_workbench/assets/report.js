// The report's charts and its browser of questions, which reads the JSON in #sw-data.
const data = JSON.parse(document.getElementById("sw-data").textContent);
const [runChoice, kindChoice, orderChoice, search, list, card, count] = ["run", "kind", "order", "search", "list", "card", "count"].map(
  (name) => document.getElementById(`sw-${name}`),
);
const PAGE = 25;
const view = { rows: [], place: 0 };

// As the workbench's search has it: letter case, accents and the shape of quotes don't matter.
function searchable(text) {
  const plain = text.normalize("NFKD").replace(/[\u0300-\u036f]/g, "").toLowerCase();
  return plain.replace(/ß/g, "ss").replace(/[‘’ʼ]/g, "'").replace(/[“”„]/g, '"');
}

// Right to left if most of the letters are.
function direction(text) {
  const letters = text.match(/\p{L}/gu)?.length ?? 0;
  return (text.match(/[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/g)?.length ?? 0) > letters / 2 ? "rtl" : "ltr";
}

function element(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function userText(parent, tag, text, className = "") {
  return Object.assign(element(parent, tag, text, className), { dir: direction(text) });
}

function resultOf(question, run = runChoice.selectedIndex) {
  const [answer, place, confidence, outcome, cause, f1] = question.runs[run];
  const decision = answer === null ? "No prediction" : answer ? "Answered" : "Abstained";
  return { answer, place, confidence, f1, outcome: data.outcomes[outcome] ?? decision, cause: data.causes[cause] };
}

const passages = data.passages.map(searchable);
const ORDERS = {
  "In the data's order": () => 0,
  "Most confident first": ({ confidence }) => -(confidence ?? -1),
  "Least confident first": ({ confidence }) => confidence ?? 2,
  ...(data.labelled && { "Lowest F1 first": ({ f1 }) => f1, "Highest F1 first": ({ f1 }) => -f1 }),
};

function select() {
  const words = searchable(search.value).split(/\s+/).filter(Boolean);
  const inPassage = words.map((word) => passages.map((passage) => passage.includes(word)));
  const passes = ({ question, outcome, cause, answer }) => {
    if (kindChoice.value && ![outcome, cause].includes(kindChoice.value)) return false;
    const own = words.length ? searchable([question.id, question.article, question.question, ...question.golds, answer].join("\n")) : "";
    return words.every((word, at) => inPassage[at][question.passage] || own.includes(word));
  };
  const rank = ORDERS[orderChoice.value];
  view.rows = data.questions.map((question) => ({ question, ...resultOf(question) })).filter(passes);
  view.rows.sort((a, b) => rank(a) - rank(b));
  open(0);
}

function drawAnswer(parent, text) {
  if (text) userText(parent, "bdi", text);
  else element(parent, "i", text === null ? "–" : "no answer", "sw-muted");
}

function drawResult(parent, { answer, outcome, confidence }) {
  if (data.labelled) element(parent, "span", outcome, "sw-badge").dataset.outcome = outcome;
  parent.append(" ");
  drawAnswer(parent, answer);
  if (confidence !== null) element(parent, "span", ` · ${Math.round(100 * confidence)}% sure`, "sw-muted");
}

function drawList() {
  const first = view.place - (view.place % PAGE);
  const shown = view.rows.slice(first, first + PAGE);
  list.replaceChildren();
  shown.forEach((row, at) => {
    const item = Object.assign(element(list, "div", "", "sw-item"), { onclick: () => open(first + at) });
    item.setAttribute("aria-selected", first + at === view.place);
    userText(item, "div", row.question.question, "sw-asked");
    drawResult(element(item, "div", "", "sw-said"), row);
  });
  const [from, to, total] = [first + 1, first + shown.length, view.rows.length].map((number) => number.toLocaleString("en"));
  count.textContent = shown.length ? `${from}–${to} of ${total}` : "Nothing matches";
  reveal(list, list.querySelector("[aria-selected=true]"));
}

function drawPassage(parent, passage, marks) {
  const box = Object.assign(element(parent, "div", "", "sw-passage"), { dir: direction(passage) });
  const characters = Array.from(passage); // Offsets count code points.
  const edges = [...new Set([0, characters.length, ...marks.flatMap(([start, end]) => [start, end])])].sort((a, b) => a - b);
  edges.slice(1).forEach((right, at) => {
    const classes = marks.filter(([start, end]) => start <= edges[at] && right <= end).map((mark) => mark[2]).join(" ");
    element(box, classes ? "mark" : "span", characters.slice(edges[at], right).join(""), classes);
  });
  const legend = element(parent, "div", "", "sw-legend");
  for (const [name, text] of Object.entries(data.legend)) if (marks.some((mark) => mark[2] === name)) element(legend, "mark", text, `sw-key ${name}`);
}

function drawCard({ question, place, answer }) {
  const source = element(card, "div", "", "sw-muted");
  if (question.article) source.append(userText(source, "bdi", question.article), " · ");
  userText(source, "bdi", question.id);
  userText(card, "div", question.question, "sw-question");
  if (data.labelled) {
    const line = element(card, "div", "", "sw-line");
    (question.golds.length ? question.golds : [""]).forEach((text, at) => {
      element(line, "span", at ? " · " : "Gold ", "sw-muted");
      drawAnswer(line, text);
    });
  }
  const marks = place ? [...question.marks, [...place, answer ? "sw-predicted" : "sw-withheld"]] : question.marks;
  drawPassage(card, data.passages[question.passage], marks);
  const table = element(element(card, "div", "", "sw-evidence"), "table", "", "sw-plain");
  data.runs.forEach((name, run) => {
    const [line, result] = [element(table, "tr"), resultOf(question, run)];
    userText(element(line, "td"), "bdi", name);
    drawResult(element(line, "td"), result);
    if (result.cause) element(line.lastChild, "span", ` · ${result.cause}`, "sw-muted");
  });
  revealAnswer(card);
}

function open(place) {
  view.place = Math.max(Math.min(place, view.rows.length - 1), 0);
  drawList();
  card.replaceChildren();
  if (view.rows.length) drawCard(view.rows[view.place]);
}

const kinds = data.labelled ? [...data.outcomes, ...data.causes] : ["Answered", "Abstained"];
for (const name of data.runs) element(runChoice, "option", name);
for (const name of new Set(kinds)) element(kindChoice, "option", name);
for (const name of Object.keys(ORDERS)) element(orderChoice, "option", name);
for (const control of [runChoice, kindChoice, orderChoice, search]) control.oninput = select;
for (const button of document.querySelectorAll("[data-move]")) button.onclick = () => open(view.place + Number(button.dataset.move));
document.querySelector(".sw-reader").onkeydown = (event) => {
  const move = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1, ArrowRight: PAGE, ArrowLeft: -PAGE }[event.key];
  if (!move || event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  open(view.place + move);
};
select();

// On a phone a table's row becomes a block, with each value under its column's title.
for (const cell of document.querySelectorAll(":is(.sw-scores, .sw-table) td")) {
  cell.dataset.title = cell.closest("table").rows[0].cells[cell.cellIndex].textContent;
}

const resizes = new ResizeObserver((entries) => entries.forEach(({ target }) => drawChart(window.Plotly, target)));
for (const canvas of document.querySelectorAll(".sw-chart")) resizes.observe(canvas);
