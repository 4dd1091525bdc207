// Fetches the page again, and replaces each [data-live] region that changed and that holds no input in progress or unsaved.
const USUAL_SECONDS = 15; // data-live="2" on any region makes it every 2 seconds

const FOCUSABLE = "a, button, summary, input, select, [tabindex]";
const TYPED = "textarea, input:not([type=hidden], [type=checkbox], [type=radio])";
// A browser that cannot tell whether a list is dropped down must assume that a focused one is.
const CHOOSING = CSS.supports("selector(:open)") ? "select:open" : "select:focus";

// Tells whether a control holds something other than what the page came with.
function isEdited(control) {
  if (control.matches("[type=checkbox], [type=radio]")) return control.checked !== control.defaultChecked;
  if (!control.matches("select")) return control.value !== control.defaultValue;
  const options = [...control.options];
  // A drop-down list in which no option is marked starts on the first.
  const startsOnFirst = !control.multiple && !options.some((option) => option.defaultSelected);
  return startsOnFirst ? control.selectedIndex > 0 : options.some((option) => option.selected !== option.defaultSelected);
}

function inUse(region) {
  const selection = getSelection();
  return (
    region.querySelector(`:is(${TYPED}):focus, ${CHOOSING}, .popover[open]`) ||
    [...region.querySelectorAll("input, select, textarea")].some(isEdited) ||
    (!selection.isCollapsed && selection.containsNode(region, true))
  );
}

// Returns a function that puts the focus back on the same control, once the region's content is new.
function rememberFocus(region) {
  const focused = document.activeElement;
  if (focused === region || !region.contains(focused)) return () => {};
  const identity = (control) =>
    [control.tagName, control.form?.getAttribute("action"), ...["id", "href", "name", "value"].map((key) => control.getAttribute(key))].join();
  const alike = () => [...region.querySelectorAll(FOCUSABLE)].filter((control) => identity(control) === identity(focused));
  const index = alike().indexOf(focused);
  return () => {
    const control = alike()[index] ?? region;
    if (control === region) region.tabIndex = -1;
    // The user did not move the focus, so listeners must not hear of it.
    region.addEventListener("focusin", (event) => event.stopPropagation(), { once: true, signal: AbortSignal.timeout(0) });
    control.focus({ preventScroll: true });
  };
}

// Pairs each <details> with its id, which finds it again when the rows around it change, or else with its place.
const keyed = (region) => [...region.querySelectorAll("details")].map((details, index) => [details.id || index, details]);

function replace(region, fresh) {
  const restoreFocus = rememberFocus(region);
  const open = new Map(keyed(region).map(([key, details]) => [key, details.open]));
  const scrolled = [...region.querySelectorAll("pre, .scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
  for (const chart of region.querySelectorAll(".js-plotly-plot")) Plotly.purge(chart);
  region.hidden = fresh.hidden;
  region.replaceChildren(...fresh.childNodes);
  for (const [key, details] of keyed(region)) details.open = open.get(key) ?? details.open;
  region.querySelectorAll("pre, .scroll").forEach((box, index) => box.scrollTo(...(scrolled[index] ?? [0, 0])));
  restoreFocus();
  htmx.process(region);
  region.dispatchEvent(new Event("refreshed", { bubbles: true }));
}

// Django masks the CSRF token anew for every reply.
const content = (region) => region.innerHTML.replace(/name="csrfmiddlewaretoken" value="\w+"/g, "");

const regions = [...document.querySelectorAll("[data-live][id]")];
const shown = new Map(regions.map((region) => [region, content(region)]));
let requests = 0;
let newestAnswered = 0;

// The server draws a heavy fold only if the address says that it is open.
function addressWithOpenFolds() {
  const address = new URL(location.href);
  for (const { id } of document.querySelectorAll(".fold[open]")) address.searchParams.append("open", id);
  return address;
}

export async function refresh() {
  if (document.hidden) return;
  const [here, request] = [location.pathname + location.search, ++requests];
  const reply = await fetch(addressWithOpenFolds(), { signal: AbortSignal.timeout(USUAL_SECONDS * 1000) }).catch(() => null);
  const page = reply?.ok && new DOMParser().parseFromString(await reply.text(), "text/html");
  if (here !== location.pathname + location.search || request < newestAnswered) return;
  newestAnswered = request;
  document.getElementById("offline").hidden = Boolean(page && page.getElementById(regions[0].id));
  for (const region of page ? regions : []) {
    const fresh = page.getElementById(region.id);
    if (!fresh || content(fresh) === shown.get(region) || inUse(region)) continue;
    if (region.open && fresh.querySelector("[data-undrawn]")) continue; // It was opened after this request was sent.
    shown.set(region, content(fresh));
    replace(region, fresh);
  }
}

export function keepFresh(afterwards) {
  if (!regions.length) return;
  addEventListener("refreshed", ({ target }) => afterwards(target));
  setInterval(refresh, 1000 * Math.min(...regions.map((region) => region.dataset.live || USUAL_SECONDS)));
  document.addEventListener("visibilitychange", refresh);
}
