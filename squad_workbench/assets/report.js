// The report's charts and its browser of questions, which reads the JSON in #sw-data.
const data = JSON.parse(document.getElementById("sw-data").textContent);
const [runChoice, kindChoice, orderChoice, search, list, card, count] = ["run", "kind", "order", "search", "list", "card", "count"].map(
  (name) => document.getElementById(`sw-${name}`),
);
const PAGE = 25;
const view = { rows: [], place: 0 };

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
  return { answer, place, confidence, f1, isCalibrated: data.calibrated[run], outcome: data.outcomes[outcome] ?? decision, cause: data.causes[cause] };
}

const passages = data.passages.map((passage) => searchable(passage));
const ORDERS = {
  "Best match, or the data's order": () => 0,
  "Most confident first": ({ confidence }) => -(confidence ?? -1),
  "Least confident first": ({ confidence }) => confidence ?? 2,
  ...(data.labelled && { "Lowest F1 first": ({ f1 }) => f1, "Highest F1 first": ({ f1 }) => -f1 }),
};

// How well each question matches, as dashboards/filters has it: 0 if it doesn't. The run's answer is searched too.
function relevance(words) {
  const phrase = words.join(" ");
  const inPassage = [phrase, ...words].map((part) => passages.map((passage) => passage.includes(part)));
  return ({ question, answer }) => {
    const texts = [question.id, question.question, [question.article, ...question.golds, answer].join("\n")].map((text) => searchable(text));
    const [id, asked, other] = texts;
    if (!words.every((word, at) => inPassage[at + 1][question.passage] || texts.some((text) => text.includes(word)))) return 0;
    const isWhole = [id, asked].some((text) => text.replaceAll(" ", "") === words.join(""));
    const share = words.filter((word) => asked.includes(word)).length / words.length;
    return 1 + inPassage[0][question.passage] + 2 * other.includes(phrase) + 4 * share + 8 * asked.includes(phrase) + 16 * isWhole;
  };
}

function select() {
  const rows = data.questions.map((question) => ({ question, ...resultOf(question) }));
  let words = searchWords(search.value);
  const spaced = search.value.replace(/[\u3040-\u30ff\u3400-\u9fff]/g, " $& ");
  if (spaced !== search.value && !rows.some(relevance(words))) words = searchWords(spaced);
  const [match, rank] = [words.length ? relevance(words) : () => 1, ORDERS[orderChoice.value]];
  view.rows = rows.filter(({ outcome, cause }) => !kindChoice.value || [outcome, cause].includes(kindChoice.value));
  view.rows = view.rows.map((row) => ({ ...row, match: match(row) })).filter((row) => row.match);
  view.rows.sort((a, b) => rank(a) - rank(b) || b.match - a.match);
  open(0);
}

function drawAnswer(parent, text) {
  if (text) userText(parent, "bdi", text);
  else element(parent, "i", text === null ? "–" : "no answer", "sw-muted");
}

function drawResult(parent, { answer, outcome, confidence, isCalibrated }) {
  if (data.labelled) element(parent, "span", outcome, "sw-badge").dataset.outcome = outcome;
  parent.append(" ");
  drawAnswer(parent, answer);
  if (confidence === null) return;
  element(parent, "span", isCalibrated ? ` · ${Math.round(100 * confidence)}% sure` : ` · raw p ${confidence.toFixed(2)}`, "sw-muted");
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
  markMatches(document.querySelector(".sw-reader"), search.value);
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
