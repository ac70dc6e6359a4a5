// A JupyterLab plugin that runs the tour as far as its dashboard, and brings that into view.
// It runs only cells that are trusted, which means that `lab` wrote them or the user has run them before.
(() => {
  async function start(app) {
    await app.restored;
    const panel = await new Promise((resolve) => {
      const check = () => { // A window in the background has no current widget.
        const open = [...app.shell.widgets("main")].find((widget) => widget.isVisible && widget.content?.scrollToItem);
        if (open) resolve(open);
      };
      app.shell.layoutModified.connect(check);
      check();
    });
    await Promise.all([panel.context.ready, panel.sessionContext.ready]);
    const notebook = panel.content;
    const last = notebook.widgets.findIndex(({ model }) => model.getMetadata("tags")?.includes("dashboard"));
    const cells = notebook.widgets.slice(0, last + 1).filter(({ model }) => model.type === "code");
    if (last < 0 || !cells.every(({ model }) => model.trusted)) return;
    app.shell.collapseLeft();
    const widgets = await panel.sessionContext.session.kernel.requestCommInfo({ target_name: "jupyter.widget" });
    if (!Object.keys(widgets.content.comms ?? {}).length) { // Otherwise the page was reloaded, and the dashboard is alive.
      for (const cell of cells) await cell.constructor.execute(cell, panel.sessionContext);
    }
    notebook.activeCellIndex = last;
    await notebook.scrollToItem(last);
    const shown = new ResizeObserver(() => {
      const page = notebook.widgets[last].node.querySelector(".sw-workbench");
      if (!page) return;
      shown.disconnect();
      page.scrollIntoView({ block: "center" });
    });
    shown.observe(notebook.widgets[last].node);
  }
  const plugin = { id: "squad-workbench:start", autoStart: true, activate: (app) => void start(app) };
  // This is all of the interface by which JupyterLab loads a prebuilt extension.
  (window._JUPYTERLAB ??= {})["squad-workbench"] = { init() {}, get: async () => () => ({ __esModule: true, default: plugin }) };
})();
