// The search dialog: "/" or Ctrl+K opens it, the arrow keys choose a result, and Enter follows it.
const palette = document.getElementById("palette");
const input = palette?.querySelector("input");

function open(event) {
  event.preventDefault();
  palette.showModal();
  input.select();
}

if (palette) {
  document.querySelector("[data-search]").addEventListener("click", open);
  addEventListener("keydown", (event) => {
    const typing = event.target.matches("input, textarea, select");
    if ((event.key === "/" && !typing) || (event.key === "k" && (event.ctrlKey || event.metaKey))) open(event);
  });
  palette.addEventListener("click", ({ target }) => target === palette && palette.close());
  // New results may arrive after the focus has moved into the old ones, so it is put back on the same link.
  let chosen;
  palette.addEventListener("htmx:beforeSwap", () => (chosen = document.activeElement.href));
  palette.addEventListener("htmx:afterSwap", () => {
    if (chosen) ([...palette.querySelectorAll("a")].find((link) => link.href === chosen) ?? input).focus();
  });
  palette.addEventListener("keydown", (event) => {
    if (event.key === "Escape") palette.close();
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step) return;
    event.preventDefault();
    const stops = [input, ...palette.querySelectorAll("a")];
    stops.at((stops.indexOf(document.activeElement) + step) % stops.length).focus();
  });
}
