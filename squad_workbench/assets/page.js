// Shows the kernel's markup, whose user text is already escaped, and reports what the user does to it.
// Setting a control's value from a script fires no event, so nothing that the kernel draws is ever sent back.

// plotly.js is fetched from the kernel once for each tab, so no widget carries it in its state.
function loadPlotly(model) {
  if (window.squadWorkbenchPlotly) return window.squadWorkbenchPlotly;
  return (model.loadingPlotly ??= new Promise((resolve) => {
    model.on("msg:custom", (message, buffers) => {
      if (message.heard) return;
      const module = { exports: {} };
      new Function("module", "exports", "define", new TextDecoder().decode(buffers[0]))(module, module.exports);
      resolve((window.squadWorkbenchPlotly = module.exports));
    });
    model.send({ library: true });
  }));
}

// Change `parent`'s children into `wanted`'s in place, which keeps the focus, a drag and each scroll position.
// An element with another data-key is another thing, and starts afresh.
function morph(parent, wanted) {
  const identity = (node) => [node.nodeName, node.dataset?.key, node.classList?.[0]].join();
  const unused = [...parent.childNodes];
  const pairs = [...wanted.childNodes].map((node) => {
    const at = unused.findIndex((old) => identity(old) === identity(node));
    return [node, at < 0 ? null : unused.splice(at, 1)[0]];
  });
  for (const old of unused) old.remove();
  pairs.forEach(([node, old], at) => {
    if (parent.childNodes[at] !== (old ?? node)) parent.insertBefore(old ?? node, parent.childNodes[at] ?? null);
    if (old) update(old, node);
  });
}

function update(old, node) {
  if (!old.attributes) {
    if (old.data !== node.data) old.data = node.data;
    return;
  }
  const isChart = old.classList.contains("sw-chart"); // Its class, style and children are plotly's.
  const isOurs = (name) => (isChart ? name.startsWith("data-") : name !== "open");
  for (const { name } of [...old.attributes]) if (isOurs(name) && !node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) if (isOurs(name) && old.getAttribute(name) !== value) old.setAttribute(name, value);
  if (!isChart) morph(old, node);
}

const valueOf = (control) => (control.type === "checkbox" ? control.checked : control.type === "range" ? Number(control.value) : control.value);

function showValues(root) {
  for (const control of root.querySelectorAll("[data-value]")) {
    if (control.type === "checkbox") control.checked = control.dataset.value === "true";
    else if (!control.hasUnsentText && control.value !== control.dataset.value) control.value = control.dataset.value;
  }
}

const PATIENCE = 5000; // Milliseconds without a word from the kernel before the page says so.
const SILENT = "The kernel hasn't answered, so your last action is not done yet. If it is running a cell, wait. If it was restarted, run the notebook up to this cell again.";
const UNSEEN = "A key was ignored, because its question wasn't on screen yet.";
const GONE = "The kernel has restarted, so this dashboard has stopped. Run the notebook up to this cell again. Your labels, tags and slices are kept.";

// Send actions one at a time. Each entry's `action` is read only when its turn comes, so that a key pressed
// twice works on the page as the first press left it. An entry that is `quiet` is the page's own, and shows nothing.
function mailbox(model, root, notify) {
  const [waiting, sender] = [[], Math.random().toString(36).slice(2)];
  let [count, awaited, silence, isGone] = [0, null, null, false];
  function sendNext() {
    while (!awaited && waiting.length) {
      const entry = waiting.shift();
      const action = entry.action();
      if (!action) continue;
      awaited = `${sender} ${++count}`;
      if (!entry.quiet) root.dataset.busy = entry.busy ?? "Working…";
      silence = setTimeout(() => root.dataset.busy && notify(SILENT), PATIENCE);
      model.send({ number: awaited, action });
    }
    if (!awaited) delete root.dataset.busy;
  }
  function heard(number) {
    if (number !== awaited) return;
    clearTimeout(silence);
    notify("", SILENT);
  }
  model.on("msg:custom", (message) => heard(message.heard));
  model.on("comm_live_update", () => {
    notify(root.dataset.busy ? `${GONE} Your last action may not have been done.` : GONE);
    [isGone, waiting.length, root.firstChild.inert] = [true, 0, true];
    clearTimeout(silence);
    delete root.dataset.busy;
  });
  return {
    isIdle: () => !awaited,
    post(entry) {
      if (isGone) return;
      if (entry.replaces && waiting.at(-1)?.replaces === entry.replaces) waiting.pop();
      if (!entry.quiet) notify("", UNSEEN);
      if (awaited && !root.dataset.busy) {
        root.dataset.busy = entry.busy ?? "Working…"; // It waits behind a quiet one.
        clearTimeout(silence);
        silence = setTimeout(() => notify(SILENT), PATIENCE);
      }
      waiting.push(entry);
      sendNext();
    },
    received(number) {
      heard(number);
      if (number === awaited) awaited = null;
      sendNext();
    },
  };
}

// The start and end of what is selected in `passage`, in characters as Python counts them, or null.
function selectedSpan(passage) {
  const selection = getSelection();
  if (selection.isCollapsed || !selection.getRangeAt(0).intersectsNode(passage)) return null;
  const { startContainer, startOffset, endContainer, endOffset } = selection.getRangeAt(0);
  const offsetOf = (node, offset, outside) => {
    const before = new Range();
    before.selectNodeContents(passage);
    if (passage.contains(node)) before.setEnd(node, offset);
    else if (outside === "start") return 0;
    const text = before.cloneContents();
    for (const summary of text.querySelectorAll("summary")) summary.remove(); // A fold's title is not in the passage.
    return [...text.textContent].length;
  };
  return [offsetOf(startContainer, startOffset, "start"), offsetOf(endContainer, endOffset, "end")];
}

function listen(root, post, notify) {
  const parsed = (text, ...more) => text && [...JSON.parse(text), ...more];
  const keyed = (key) => root.querySelector(`[data-keys~="${key}"]`);
  const onScreen = () => root.querySelector(".sw-reading")?.dataset.key;
  // A key that edits a question works only on the one that was on screen when it was pressed.
  const press = (key) => {
    const seen = onScreen();
    post({ action: () => (keyed(key)?.dataset.once && onScreen() !== seen ? notify(UNSEEN) : parsed(keyed(key)?.dataset.action)) });
  };
  const report = (control) => {
    const action = parsed(control.dataset.action, valueOf(control));
    control.hasUnsentText = false;
    post({ action: () => action, replaces: control });
  };
  const expand = (wanted) => {
    root.popover = wanted ? "manual" : null;
    if (wanted) root.showPopover();
  };

  root.addEventListener("click", ({ target, detail }) => {
    if (detail > 1 && !target.closest("[data-steps]")) return; // The second click of a double click.
    if (target.closest("[data-expand]")) return expand(!root.popover);
    const control = target.closest("[data-action]:not([data-value])");
    if (!control) return;
    if (control.dataset.keys) return press(control.dataset.keys.split(" ")[0]);
    const action = parsed(control.dataset.action);
    post({ action: () => action, busy: control.dataset.busy });
  });
  root.addEventListener("mousedown", ({ target }) => {
    const [passage, card] = [target.closest(".sw-passage"), target.closest("[data-selects]")];
    if (!passage || !card) return;
    const { selects } = card.dataset;
    const released = () => {
      const span = selectedSpan(passage);
      if (!span) return;
      getSelection().removeAllRanges(); // The kernel marks it from here on.
      post({ action: () => parsed(selects, ...span) });
    };
    document.addEventListener("mouseup", released, { once: true }); // A drag may end outside the widget.
  });
  root.addEventListener("input", ({ target }) => (target.dataset.live ? report(target) : (target.hasUnsentText = true)));
  root.addEventListener("change", ({ target }) => (target.hasUnsentText || target.matches("select, [type=checkbox]")) && report(target));
  root.addEventListener("focusout", ({ target }) => target.hasUnsentText && report(target));
  const handle = (event) => {
    const { target } = event;
    const key = event.key.length > 1 ? event.key : event.shiftKey ? event.key.toUpperCase() : event.key.toLowerCase(); // Whatever Caps Lock says.
    const isControl = target.matches("input, select, textarea");
    if (key === "Escape" && keyed(key)) press(key);
    else if (key === "Escape" && !isControl) expand(false);
    if (key === "Escape") root.focus({ preventScroll: true });
    else if (key === "Enter" && target.matches("input[type=text]")) {
      if (target.hasUnsentText) report(target);
      const action = parsed(target.dataset.enter);
      if (action) post({ action: () => action });
      if (action || target.dataset.live) root.focus({ preventScroll: true }); // So that the keys for next and previous work at once.
    } else if (key === "Enter" && target.matches("[data-action][tabindex]")) target.click();
    else if (isControl && !target.matches("[type=checkbox]")) return;
    else if (!/^\w+$/.test(key)) return;
    else if (root.querySelector(`[data-focus-key="${key}"]`)) root.querySelector(`[data-focus-key="${key}"]`).select();
    else if (!keyed(key)) return;
    else if (!event.repeat || !(root.dataset.busy || keyed(key).dataset.once)) press(key);
    event.preventDefault();
  };
  // JupyterLab would take every key for its notebook, and move the focus there. It gets only the one that saves.
  root.addEventListener("keydown", (event) => {
    const isSave = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "s";
    root.toggleAttribute("data-lm-suppress-shortcuts", !isSave);
    if (isSave) return;
    event.stopPropagation();
    if (!(event.ctrlKey || event.metaKey || event.altKey || event.isComposing)) handle(event);
  });
}

function render({ model, el }) {
  const root = el.appendChild(document.createElement("div"));
  Object.assign(root, { className: "sw sw-page mathjax_ignore tex2jax_ignore", tabIndex: -1 });
  root.dataset.lmSuppressShortcuts = "true";
  const [content, notice, style] = ["div", "div", "style"].map((name) => root.appendChild(document.createElement(name)));
  Object.assign(notice, { className: "sw-notice", role: "alert" });
  style.textContent = `.sw-asleep-${model.get("key")} { display: none }`;
  // Show a remark of the browser's own. With `only`, just that one is replaced.
  const notify = (text, only) => void (only && notice.textContent !== only ? null : (notice.textContent = text));
  const mail = mailbox(model, root, notify);
  listen(root, mail.post, notify);
  const following = setInterval(() => {
    const action = root.querySelector("[data-follows]")?.dataset.follows;
    if (action && mail.isIdle() && root.clientWidth && !document.hidden) mail.post({ action: () => JSON.parse(action), quiet: true });
  }, 3000);

  const charts = new Set();
  const resizes = new ResizeObserver(() => drawCharts());
  async function drawCharts() {
    if (!charts.size && !root.querySelector(".sw-chart")) return;
    const Plotly = await loadPlotly(model);
    for (const canvas of [...charts].filter((each) => !root.contains(each))) {
      charts.delete(canvas);
      resizes.unobserve(canvas);
      Plotly.purge(canvas);
    }
    for (const canvas of root.querySelectorAll(".sw-chart")) {
      if (!charts.has(canvas)) resizes.observe(canvas);
      charts.add(canvas);
      await drawChart(Plotly, canvas);
      if (canvas.isListening || !canvas.on) continue;
      canvas.isListening = true;
      canvas.on("plotly_click", ({ points: [point], event }) => {
        if (event.detail > 1) return;
        const { picks } = canvas.dataset;
        const action = picks && [...JSON.parse(picks), ...(point.customdata ?? [point.x])];
        mail.post({ action: () => action });
      });
    }
  }

  function revealNew() {
    const [scores, inFocus] = [root.querySelector(".sw-scores"), root.querySelector(".sw-scores tr[aria-selected=true]")];
    const shown = [inFocus?.dataset.action, scores?.clientHeight].join();
    if (inFocus && scores.revealed !== shown) reveal(scores, inFocus, true);
    if (inFocus) scores.revealed = shown;
    for (const card of root.querySelectorAll(".sw-reading")) {
      const [passage, picked] = [card.querySelector(".sw-passage"), card.querySelector(".sw-picked")];
      if (picked) reveal(passage, picked, true);
      if (card.revealedAt === card.clientWidth) continue; // A new width moves the text.
      card.revealedAt = card.clientWidth;
      revealAnswer(card);
      reveal(root.querySelector(".sw-list"), root.querySelector(".sw-item[aria-selected=true]"));
    }
  }

  function draw() {
    const hadFocus = root.contains(document.activeElement);
    const template = document.createElement("template");
    template.innerHTML = model.get("html");
    morph(content, template.content);
    if (hadFocus && (!root.contains(document.activeElement) || document.activeElement.disabled)) root.focus({ preventScroll: true });
    mail.received(model.get("handled"));
    if (mail.isIdle()) showValues(root); // Not sooner, or a slider would jump back under the pointer.
    revealNew();
    markMatches(root, root.querySelector('[data-key="Search"]')?.dataset.value ?? "");
    drawCharts();
  }

  model.on("change:html change:handled", draw);
  const shown = new ResizeObserver(revealNew);
  shown.observe(root);
  const themes = new MutationObserver(() => setTimeout(drawCharts, 500)); // A chart's text takes the theme's colour.
  themes.observe(document.body, { attributeFilter: ["data-jp-theme-name"] });
  draw();
  return () => {
    clearInterval(following);
    resizes.disconnect();
    shown.disconnect();
    themes.disconnect();
    for (const canvas of charts) window.squadWorkbenchPlotly?.purge(canvas);
  };
}

export default { render };
