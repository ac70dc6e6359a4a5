// The report's question browser. It follows table.js in one script, and reads the JSON in #sw-data.
const data = JSON.parse(document.getElementById("sw-data").textContent);
const [runChoice, outcomeChoice, search] = ["sw-run", "sw-outcome", "sw-search"].map((id) => document.getElementById(id));
const view = { first: 0, sort: null, descending: false, selected: null, rows: [] };
const lowered = data.passages.map((passage) => passage.toLowerCase());
const SIZE = 10;

function rowOf(question) {
  const [answer, outcome, cause, f1] = question.runs[runChoice.selectedIndex];
  return { ...question, answer, outcome: data.outcomes[outcome], cause: data.causes[cause] ?? "", f1 };
}

function select() {
  const text = search.value.trim().toLowerCase();
  const inPassage = lowered.map((passage) => passage.includes(text));
  const matches = (row) => inPassage[row.passage] || [row.id, row.article, row.question, row.answer].join("\n").toLowerCase().includes(text);
  const wanted = outcomeChoice.value;
  view.rows = data.questions.map(rowOf).filter((row) => (!wanted || row.outcome === wanted || row.cause === wanted) && matches(row));
  const sign = view.descending ? -1 : 1;
  if (view.sort) view.rows.sort((a, b) => sign * ((a[view.sort] > b[view.sort]) - (a[view.sort] < b[view.sort])));
  Object.assign(view, { first: 0, selected: view.rows[0]?.id });
  draw();
}

function drawPassage(parent, passage, marks) {
  const characters = Array.from(passage); // Offsets count code points.
  const edges = [...new Set([0, characters.length, ...marks.flatMap(([start, end]) => [start, end])])].sort((a, b) => a - b);
  edges.slice(1).forEach((right, at) => {
    const classes = marks.filter(([start, end]) => start <= edges[at] && right <= end).map((mark) => mark[2]).join(" ");
    element(parent, classes ? "mark" : "span", characters.slice(edges[at], right).join(""), classes);
  });
}

function drawDetail(root, row) {
  root.replaceChildren();
  if (!row) return;
  element(root, "div", [row.article, row.id].filter(Boolean).join(" · "), "sw-muted");
  element(root, "div", row.question, "sw-question");
  const place = row.runs[runChoice.selectedIndex][4];
  const marks = place ? [...row.marks, [...place, row.answer ? "sw-predicted" : "sw-withheld"]] : row.marks;
  drawPassage(element(root, "div", "", "sw-passage"), data.passages[row.passage], marks);
  const legend = element(root, "div", "", "sw-legend");
  for (const [name, text] of Object.entries(data.legend)) if (marks.some((mark) => mark[2] === name)) element(legend, "mark", text, `sw-key ${name}`);
  const table = element(root, "table", "", "sw-plain");
  row.runs.forEach(([answer, outcome, cause], number) => {
    const line = element(table, "tr");
    for (const text of [data.runs[number], answer || "(no answer)", data.causes[cause] ?? data.outcomes[outcome]]) element(line, "td", text);
  });
}

function draw() {
  const rows = view.rows.slice(view.first, view.first + SIZE).map((row) => [row.id, ...data.columns.map(({ key }) => String(row[key]))]);
  drawTable(document.getElementById("sw-table"), { ...view, columns: data.columns, rows, total: view.rows.length }, handle);
  drawDetail(document.getElementById("sw-detail"), view.rows.find((row) => row.id === view.selected));
}

function handle({ sort, turn, move, picked }) {
  if (sort) {
    Object.assign(view, { descending: view.sort === sort && !view.descending, sort });
    return select();
  }
  if (turn) view.first += turn * SIZE;
  if (picked !== undefined) view.selected = picked;
  const next = move ? view.rows.findIndex((row) => row.id === view.selected) + move : -1;
  if (view.rows[next]) Object.assign(view, { selected: view.rows[next].id, first: next - (next % SIZE) });
  draw();
}

for (const name of data.runs) element(runChoice, "option", name);
for (const name of new Set([...data.outcomes, ...data.causes])) element(outcomeChoice, "option", name);
for (const control of [runChoice, outcomeChoice, search]) control.oninput = select;
select();
