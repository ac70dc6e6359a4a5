// A plotly chart. plotly.js is fetched from the kernel once for each page, so no chart carries it in its state.
function plotly(model) {
  if (window.squadWorkbenchPlotly) return Promise.resolve(window.squadWorkbenchPlotly);
  return new Promise((resolve) => {
    model.on("msg:custom", (_, buffers) => {
      if (!window.squadWorkbenchPlotly) {
        const module = { exports: {} };
        new Function("module", "exports", "define", new TextDecoder().decode(buffers[0]))(module, module.exports);
        window.squadWorkbenchPlotly = module.exports;
      }
      resolve(window.squadWorkbenchPlotly);
    });
    model.send({ library: true });
  });
}

function render({ model, el }) {
  const plot = el.appendChild(document.createElement("div"));
  plot.className = "sw sw-chart";
  let listening = false;
  async function draw() {
    const Plotly = await plotly(model);
    if (!plot.clientWidth) return;
    const { data, layout } = JSON.parse(model.get("figure"));
    layout.shapes = [...(layout.shapes ?? []), ...model.get("shapes")];
    const { color } = getComputedStyle(plot); // The theme's text colour, light or dark.
    layout.template.layout.font.color = color;
    for (const trace of data) if (trace.type === "heatmap") trace.textfont = { color, ...trace.textfont };
    layout.width = plot.clientWidth;
    await Plotly.react(plot, data, layout, { displaylogo: false, typesetMath: false });
    if (!listening) plot.on("plotly_click", ({ points: [point] }) => model.send({ picked: point.customdata ?? point.x }));
    listening = true;
  }
  model.on("change:figure change:shapes", draw);
  const observer = new ResizeObserver(draw);
  observer.observe(plot);
  return () => {
    observer.disconnect();
    window.squadWorkbenchPlotly?.purge(plot);
  };
}

export default { render };
