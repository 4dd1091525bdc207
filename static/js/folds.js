// Opens the folds around whatever a link points to, and asks the server for a fold that was sent empty.
import { refresh } from "./refresh.js";

export function unfold(target) {
  for (let fold = target.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
}

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target?.closest("details")) return;
  unfold(target);
  target.scrollIntoView();
  (target.matches("details") ? target.querySelector("summary") : target)?.focus({ preventScroll: true });
}

// A click on a link to the part that the address already names changes no hash, and must open that part all the same.
addEventListener("click", ({ target }) => {
  const link = target.closest("a[href^='#']");
  if (link) reveal(link.hash);
});
addEventListener("hashchange", () => reveal(location.hash));
addEventListener("toggle", ({ target }) => target.matches("[open]:has(> [data-undrawn])") && refresh(), true);
reveal(location.hash);
