// Keeps a comment that is being written through a reload, and through any other action on the page.
import { unfold } from "./folds.js";

const box = document.querySelector("textarea[data-draft]");
const words = (text) => text.replace(/\s+/g, "");

if (box) {
  // The first key is this incident's, and the others are those of the incidents that were merged into it.
  const keys = box.dataset.draft.split(" ").map((key) => `draft:${key}`);
  const save = (sent) => sessionStorage.setItem(keys[0], JSON.stringify({ text: box.value, sent }));

  // A comment that was sent stays a draft until the timeline shows it, so that an ended session cannot lose it.
  addEventListener("pageshow", () => {
    const drafts = keys.map((key) => JSON.parse(sessionStorage.getItem(key))).filter((draft) => draft?.text);
    const shown = [...document.querySelectorAll("#timeline .said p")].map((said) => words(said.textContent));
    const unsent = drafts.filter(({ text, sent }) => !(sent && shown.includes(words(text))));
    if (drafts.length) box.value = unsent.map(({ text }) => text).join("\n");
    if (box.value) unfold(box);
    for (const key of keys) sessionStorage.removeItem(key);
    save(false);
  });
  box.addEventListener("input", () => save(false));
  box.form.addEventListener("submit", () => save(true));
}
