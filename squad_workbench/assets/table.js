// One page of a table. Whoever holds the rows (the kernel, or the report's script) sorts and pages them.
function element(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function drawTable(root, page, send) {
  const focused = root.contains(document.activeElement);
  root.replaceChildren();
  if (!page.columns) return;
  const table = element(root, "table", "", "sw-grid");
  const head = element(element(table, "thead"), "tr");
  for (const { key, title, width, kind } of page.columns) {
    const arrow = page.sort === key ? (page.descending ? " ↓" : " ↑") : "";
    const cell = element(head, "th", title + arrow, kind === "number" ? "sw-number" : "");
    Object.assign(cell, { title: `Sort by ${title}`, onclick: () => send({ sort: key }) }).style.width = width;
  }
  const body = element(table, "tbody");
  for (const [id, ...values] of page.rows) {
    const row = element(body, "tr", "", id === page.selected ? "sw-selected" : "");
    row.onclick = () => send({ picked: id });
    values.forEach((value, column) => {
      const { kind } = page.columns[column];
      const cell = Object.assign(element(row, "td", "", kind === "number" ? "sw-number" : ""), { title: value, dir: "auto" });
      if (kind === "outcome") element(cell, "span", value, "sw-badge").dataset.outcome = value;
      else if (kind === "answer" && !value) element(cell, "i", "no answer", "sw-muted");
      else element(cell, "div", value);
    });
  }
  table.tabIndex = 0;
  table.onkeydown = (event) => {
    const move = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!move) return;
    event.preventDefault();
    event.stopPropagation();
    send({ move });
  };
  if (focused) table.focus({ preventScroll: true });

  const last = page.first + page.rows.length;
  const foot = element(root, "div", "", "sw-pager");
  const count = (number) => number.toLocaleString("en");
  element(foot, "span", page.total ? `${count(page.first + 1)}–${count(last)} of ${count(page.total)}` : "Nothing matches", "sw-muted");
  Object.assign(element(foot, "button", "Previous"), { disabled: !page.first, onclick: () => send({ turn: -1 }) });
  Object.assign(element(foot, "button", "Next"), { disabled: last >= page.total, onclick: () => send({ turn: 1 }) });
}

function render({ model, el }) {
  const root = element(el, "div", "", "sw mathjax_ignore tex2jax_ignore");
  root.dataset.lmSuppressShortcuts = "true"; // Or JupyterLab takes the arrow keys.
  const draw = () => drawTable(root, model.get("page"), (message) => model.send(message));
  model.on("change:page", draw);
  draw();
}

export default { render };
