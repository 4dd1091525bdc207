// Puts a suggestion into the SLA or product form.
addEventListener("click", ({ target }) => {
  const { kind, value, line, replaces } = target.closest("#preview button")?.dataset ?? {};
  const field = (kind || line) && document.getElementById(`id_${kind ?? "datasets"}`);
  if (!field) return;
  if (kind) {
    document.getElementById("id_kind").value = kind;
    field.value = value;
  } else {
    const kept = field.value.split("\n").filter((each) => each.trim() && each.trim() !== replaces);
    field.value = [...kept, line, ""].join("\n");
  }
  field.dispatchEvent(new Event("input", { bubbles: true }));
  field.focus();
});
