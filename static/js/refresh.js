// Fetches the page again, and replaces each [data-live] region that changed and that nobody is using.
const EVERY = 15_000;

function inUse(region) {
  const fields = [...region.querySelectorAll("textarea, input:not([type=hidden])")];
  const selection = getSelection();
  return (
    region.contains(document.activeElement) && document.activeElement.matches(":focus-visible") ||
    region.querySelector(".popover[open]") ||
    fields.some((field) => field.value !== field.defaultValue) ||
    (!selection.isCollapsed && selection.containsNode(region, true))
  );
}

function replace(region, fresh) {
  const open = [...region.querySelectorAll("details")].map((details) => details.open);
  const scrolled = [...region.querySelectorAll("pre, .scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
  for (const chart of region.querySelectorAll(".js-plotly-plot")) Plotly.purge(chart);
  region.replaceChildren(...fresh.childNodes);
  region.querySelectorAll("details").forEach((details, index) => (details.open = open[index] ?? details.open));
  region.querySelectorAll("pre, .scroll").forEach((box, index) => box.scrollTo(...(scrolled[index] ?? [0, 0])));
  htmx.process(region);
  region.dispatchEvent(new Event("refreshed", { bubbles: true }));
}

// Django masks the CSRF token anew for every reply.
const content = (region) => region.innerHTML.replace(/name="csrfmiddlewaretoken" value="\w+"/g, "");

export function keepFresh(afterwards) {
  const regions = [...document.querySelectorAll("[data-live][id]")];
  if (!regions.length) return;
  const shown = new Map(regions.map((region) => [region, content(region)]));

  async function refresh() {
    if (document.hidden) return;
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(EVERY) }).catch(() => null);
    const page = reply?.ok && new DOMParser().parseFromString(await reply.text(), "text/html");
    document.getElementById("offline").hidden = Boolean(page && page.getElementById(regions[0].id));
    for (const region of page ? regions : []) {
      const fresh = page.getElementById(region.id);
      if (!fresh || content(fresh) === shown.get(region) || inUse(region)) continue;
      shown.set(region, content(fresh));
      replace(region, fresh);
      afterwards(region);
    }
  }
  setInterval(refresh, EVERY);
  document.addEventListener("visibilitychange", refresh);
}
