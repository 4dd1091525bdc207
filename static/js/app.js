import { drawCharts } from "./charts.js";
import { keepFresh } from "./refresh.js";
import "./folds.js";
import "./palette.js";
import "./submit-once.js";

const actions = {
  "[data-menu]": (button) => button.setAttribute("aria-expanded", button.ariaExpanded !== "true"),
  "[data-theme-switch]": () => {
    const root = document.documentElement.style;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const chosen = (root.colorScheme || system) === "dark" ? "light" : "dark";
    root.colorScheme = chosen === system ? "" : chosen;
    localStorage.setItem("theme", root.colorScheme);
    drawCharts();
  },
  "[data-copy]": async (button) => {
    const text = button.previousElementSibling;
    getSelection().selectAllChildren(text);
    // Browsers offer the clipboard only over HTTPS and on localhost.
    if (!navigator.clipboard) return void (button.textContent = "Press Ctrl+C");
    await navigator.clipboard.writeText(text.textContent);
    button.textContent = "Copied";
  },
};

addEventListener("click", ({ target }) => {
  for (const [selector, act] of Object.entries(actions)) {
    const button = target.closest(selector);
    if (button) act(button);
  }
  for (const menu of document.querySelectorAll(".popover[open]")) menu.open = menu.contains(target);
});
addEventListener("keydown", ({ key }) => {
  if (key === "Escape") document.querySelector(".popover[open]")?.removeAttribute("open");
});
addEventListener("change", ({ target }) => {
  if (target.matches("form.filters :is(select, [type=checkbox], [type=radio])")) target.form.requestSubmit();
});
addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawCharts());

// Filters show what the address says. After Back, a browser would show the choice that led away from the page.
for (const form of document.querySelectorAll("form.filters")) {
  form.autocomplete = "off";
  addEventListener("pageshow", ({ persisted }) => persisted && form.reset());
}

for (const box of document.querySelectorAll(".from-right")) box.scrollLeft = box.scrollWidth;
// On a phone a row of tabs can be wider than the screen, and the current tab must not be out of sight.
for (const tab of document.querySelectorAll(".tabs [aria-current=page]")) {
  tab.parentNode.scrollLeft = tab.offsetLeft + (tab.offsetWidth - innerWidth) / 2;
}

keepFresh(drawCharts);
drawCharts();
