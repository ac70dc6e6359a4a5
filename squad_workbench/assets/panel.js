// Markup from the kernel, whose user text is already escaped. A click on anything with data-pick is reported back.
function render({ model, el }) {
  const draw = () => (el.innerHTML = model.get("html"));
  el.addEventListener("click", (event) => {
    const target = event.target.closest("[data-pick]");
    if (target) model.send({ picked: target.dataset.pick });
  });
  model.on("change:html", draw);
  draw();
}

export default { render };
