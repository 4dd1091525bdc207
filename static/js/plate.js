// Shrinks an incident's path to the width of its card, but not so far that it cannot be read.
const SMALLEST = 0.72;

function fit() {
  for (const plate of document.querySelectorAll(".plate")) {
    const drawing = plate.firstElementChild;
    drawing.style.zoom = Math.min(1, Math.max(SMALLEST, (plate.clientWidth - 1) / parseFloat(drawing.style.width)));
  }
}

addEventListener("resize", fit);
addEventListener("refreshed", fit);
addEventListener("toggle", fit, true);
fit();
