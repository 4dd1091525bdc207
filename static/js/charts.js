// Draws each [data-chart]. Plotly is large, so only a page with a chart loads it.
let loading;

function loadPlotly() {
  return (loading ??= new Promise((onload, onerror) => {
    const src = document.body.dataset.plotly;
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  }));
}

// Plotly cannot read the stylesheet's tokens, so the browser works each one out.
function colour(value) {
  const probe = document.body.appendChild(document.createElement("i"));
  probe.style.color = value;
  const computed = getComputedStyle(probe).color;
  probe.remove();
  return computed;
}

function draw(element) {
  const resolve = (key, value) => (/color$/.test(key) && /^var\(--[\w-]+\)$/.test(value) ? colour(value) : value);
  const { data, layout } = JSON.parse(element.dataset.chart, resolve);
  const [line, muted, text, surface] = ["line", "muted", "text", "surface"].map((name) => colour(`var(--${name})`));
  const family = getComputedStyle(document.body).fontFamily;
  const axis = { fixedrange: true, automargin: true, zeroline: false, gridcolor: line, linecolor: line };
  const themed = {
    ...layout,
    font: { family, size: 11, color: muted },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 8, r: 16, t: 10, b: 8, pad: 6 },
    bargap: 0.3,
    barcornerradius: 2,
    hovermode: "closest",
    hoverlabel: { bgcolor: surface, bordercolor: line, font: { family, color: text, size: 12 } },
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1.02, yanchor: "bottom", traceorder: "normal" },
    xaxis: { ...axis, showgrid: false, nticks: element.clientWidth < 500 ? 4 : 8, tickangle: 0, ...layout.xaxis },
    yaxis: { ...axis, showline: false, nticks: 5, ...layout.yaxis },
  };
  Plotly.newPlot(element, data, themed, { displayModeBar: false, showSendToCloud: false, responsive: true });
  element.on("plotly_click", ({ points }) => points[0].customdata && location.assign(points[0].customdata));
}

export async function drawCharts(root = document) {
  if (!root.querySelector("[data-chart]")) return;
  await loadPlotly();
  root.querySelectorAll("[data-chart]").forEach(draw);
}
