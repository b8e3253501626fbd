"use strict";
// Users' text reaches the page only as text nodes, and Plotly only through plain().

const COLOURS = ["#1f77b4", "#ff7f0e", "#2ca02c", "#9467bd", "#8c564b", "#e377c2", "#17becf", "#7f7f7f"];
const SEVERITIES = ["error", "warning", "note"];
const MARGIN = { l: 150, r: 170, t: 6, b: 28 };

const byId = (id) => document.getElementById(id);
const plain = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
const fileName = (row) => row.path.split("/").pop();
const fixed = (value, digits = 1) => (value == null ? "–" : value.toFixed(digits));

let summary, shown, plotly, animation;

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const badge = (kind, text) => element("span", { className: `badge ${kind}` }, text);
const tableRow = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, ...[cell].flat())));

function loadScript(src) {
  return new Promise((onload, onerror) => document.head.append(element("script", { src, onload, onerror })));
}

function labelText({ outcome, quality, note, metadata = {} } = {}) {
  const pairs = Object.entries(metadata).map(([key, value]) => `${key}: ${typeof value == "object" ? JSON.stringify(value) : value}`);
  return [outcome, quality != null && `quality ${quality}`, note, ...pairs].filter(Boolean).join(" · ");
}

function gravest(row) {
  return ["error", "warning"].find((severity) => row.findings.some((f) => f.severity == severity)) ?? "ok";
}

function findingBadges(row) {
  return SEVERITIES.flatMap((severity) => {
    const kinds = row.findings.filter((f) => f.severity == severity).map((f) => f.kind);
    return [...new Set(kinds)].map((kind) => badge(severity, kind));
  });
}

function showSummary(data) {
  summary = data;
  const { episodes } = data;
  const count = (level) => episodes.filter((row) => gravest(row) == level).length;
  const minutes = episodes.reduce((sum, row) => sum + (row.duration_s ?? 0), 0) / 60;
  byId("title").textContent = document.title = data.title;
  byId("totals").textContent =
    `${episodes.length} episodes, ${minutes.toFixed(1)} min: ` +
    `${count("ok")} clean, ${count("warning")} with warnings, ${count("error")} with errors`;
  const lines = episodes.map((row, number) =>
    tableRow("td", [
      row.thumbnail ? element("img", { loading: "lazy", alt: "", src: `episodes/${number}.jpg` }) : "",
      element("a", { href: `#${number}` }, fileName(row)),
      `${fixed(row.duration_s)}\u00a0s`,
      row.labels?.task ?? "",
      labelText(row.labels),
      badge(gravest(row), gravest(row)),
      findingBadges(row),
    ]),
  );
  byId("episodes").append(...lines);
  byId("filter").oninput = byId("problems").onchange = () => {
    const wanted = byId("filter").value.toLowerCase();
    lines.forEach((line, number) => {
      const clean = gravest(episodes[number]) == "ok";
      line.hidden = (byId("problems").checked && clean) || !line.textContent.toLowerCase().includes(wanted);
    });
  };
  byId("scrub").oninput = () => seek(Number(byId("scrub").value));
  byId("play").onclick = () => (animation ? pause() : play());
  window.onhashchange = route;
  window.onresize = () => setTimeout(placeCursors, 200);
  route();
}

async function route() {
  const number = parseInt(location.hash.slice(1));
  const row = summary.episodes[number];
  pause();
  shown?.plots.forEach((plot) => Plotly.purge(plot));
  shown = null;
  byId("overview").hidden = Boolean(row);
  byId("episode").hidden = !row;
  if (!row) return;
  for (const [id, other] of [["previous", number - 1], ["next", number + 1]]) {
    Object.assign(byId(id), { href: `#${other}`, hidden: !summary.episodes[other] });
  }
  byId("name").replaceChildren(fileName(row), " ", badge(gravest(row), gravest(row)));
  byId("labels").textContent = [row.labels?.task, labelText(row.labels)].filter(Boolean).join(" · ");
  byId("player").hidden = !row.detail;
  byId("cameras").replaceChildren();
  byId("plots").replaceChildren();
  showTables(row);
  if (row.detail) {
    await (plotly ??= loadScript("plotly.min.js"));
    await loadScript(`episodes/${number}.js`);
  }
}

function showTables(row) {
  const findings = row.findings.map((f) =>
    tableRow("td", [
      badge(f.severity, f.severity),
      f.kind,
      f.topic ?? "",
      f.at_s == null ? "" : element("button", { onclick: () => seek(f.at_s) }, `${f.at_s.toFixed(2)} s`),
      f.detail,
    ]),
  );
  byId("findings").replaceChildren(...(findings.length ? findings : [tableRow("td", ["None."])]));
  const head = ["Topic", "Count", "Hz", "Jitter ms", "Delay ms", "Clock", "Unmatched", "Residual p95 ms", "Lag ms", "Response ms"];
  const lines = Object.entries(row.topics).map(([name, t]) =>
    tableRow("td", [
      name,
      String(t.count),
      fixed(t.hz),
      fixed(t.jitter_ms, 2),
      fixed(t.delay_ms?.median),
      element("span", { title: t.conversion }, t.clock),
      fixed(t.unmatched, 0),
      fixed(t.residual_ms?.p95),
      t.lineage == "unknown" ? "unknown" : fixed(t.lag_ms?.median),
      fixed(t.response_ms?.median),
    ]),
  );
  byId("measurements").replaceChildren(tableRow("th", head), ...lines);
}

function showEpisode(data) {
  if (location.hash != `#${data.number}` || shown) return; // the reader has moved on
  const row = summary.episodes[data.number];
  const end = Math.max(0.001, ...data.spans.map((span) => span.t[1]));
  shown = { end, time: 0, plots: [], cameras: data.cameras, spans: data.spans };
  byId("scrub").max = end;
  for (const camera of data.cameras) {
    camera.figure = element("figure", {}, element("img", { alt: camera.name }), element("figcaption", {}));
    byId("cameras").append(camera.figure);
  }
  drawTimeline(data.spans, row.findings);
  for (const { title, lines } of data.plots) {
    const measured = lines.some((line) => !line.command);
    const traces = lines.map(({ name, t, y, colour, command }) => ({
      x: t,
      y,
      name: plain(name),
      mode: t.length > 1 ? "lines" : "markers",
      legendgroup: name,
      showlegend: !(command && measured),
      line: { color: COLOURS[colour % COLOURS.length], width: 1.4, ...(command && { dash: "dot", shape: "hv" }) },
    }));
    draw(title, traces, { height: 220 });
  }
  if (data.residuals.length) drawResiduals(data.residuals, row.reference);
  seek(0);
}

function drawTimeline(spans, findings) {
  const bars = (pairs, color, name) => ({
    x: pairs.flatMap(([, [from, to]]) => [from, to, null]),
    y: pairs.flatMap(([place]) => [place, place, null]),
    mode: "lines+markers",
    line: { color, width: 10 },
    marker: { symbol: "line-ns", size: 7, line: { color, width: 2 } },
    name,
    hoverinfo: "x+name",
  });
  const names = spans.map((span) => span.name);
  const marked = findings.filter((f) => f.severity != "note" && f.kind != "gap" && f.at_s != null && names.includes(f.topic));
  const traces = [
    bars(spans.map((span, place) => [place, span.t]), "#b9cdea", "recorded"),
    bars(spans.flatMap((span, place) => span.gaps.map((gap) => [place, gap])), "#d62728", "gap"),
    {
      x: marked.map((f) => f.at_s),
      y: marked.map((f) => names.indexOf(f.topic)),
      text: marked.map((f) => plain(`${f.kind}: ${f.detail}`)),
      mode: "markers",
      marker: { symbol: "diamond", size: 9, color: "#e69500" },
      name: "other finding",
      hoverinfo: "text",
    },
  ];
  const ticktext = names.map((name) => plain(name.length > 21 ? `…${name.slice(-20)}` : name));
  const yaxis = { tickvals: names.map((_, place) => place), ticktext, range: [names.length - 0.5, -0.5], zeroline: false, fixedrange: true };
  draw("Timeline", traces, { height: Math.max(110, 50 + 20 * spans.length), yaxis });
}

function drawResiduals(residuals, reference) {
  const limit = summary.tolerance_ms;
  const edge = 3 * limit || 1;
  const traces = residuals.map(({ name, t, y }) => ({
    x: t,
    y: y.map((value) => Math.max(-edge, Math.min(edge, value))),
    text: y.map((value) => `${value} ms`),
    hoverinfo: "text+name",
    name: plain(name),
    mode: "markers",
    marker: { size: 4 },
  }));
  const band = { type: "rect", xref: "paper", x0: 0, x1: 1, y0: -limit, y1: limit, fillcolor: "#dcf4e3", line: { width: 0 }, layer: "below" };
  const yaxis = { range: [-1.1 * edge, 1.1 * edge], ticksuffix: " ms", fixedrange: true };
  draw(`Residuals against ${reference}; green is the ${limit} ms tolerance`, traces, { height: 220, shapes: [band], yaxis });
}

function draw(title, traces, layout) {
  const plot = element("div", {});
  const frame = element("div", { className: "plot" }, plot, element("div", { className: "cursor" }));
  byId("plots").append(element("h2", {}, title), frame);
  const common = {
    margin: { ...MARGIN, autoexpand: false },
    xaxis: { range: [0, shown.end], ticksuffix: " s", zeroline: false },
    yaxis: { fixedrange: true, zeroline: false },
    legend: { tracegroupgap: 0 },
    showlegend: true,
  };
  Plotly.newPlot(plot, traces, { ...common, ...layout }, { responsive: true, displayModeBar: false });
  shown.plots.push(plot);
  plot.on("plotly_click", (event) => seek(event.points[0].x));
  plot.on("plotly_relayout", () => zoomAll(plot.layout.xaxis.range));
}

function zoomAll([from, to]) {
  for (const plot of shown?.plots ?? []) {
    const range = plot.layout.xaxis.range;
    if (range[0] != from || range[1] != to) Plotly.update(plot, {}, { "xaxis.range": [from, to] });
  }
  placeCursors();
}

// A line of our own, since redrawing every plot for each frame would be slow.
function placeCursors() {
  for (const plot of shown?.plots ?? []) {
    const [from, to] = plot.layout.xaxis.range;
    const share = (shown.time - from) / (to - from);
    plot.nextSibling.hidden = share < 0 || share > 1;
    plot.nextSibling.style.left = `${MARGIN.l + share * (plot.clientWidth - MARGIN.l - MARGIN.r)}px`;
  }
}

function seek(time) {
  if (!shown) return;
  byId("scrub").value = shown.time = Math.max(0, Math.min(time, shown.end));
  byId("time").textContent = `${shown.time.toFixed(2)} s`;
  for (const camera of shown.cameras) {
    const place = Math.max(0, camera.t.findLastIndex((t) => t <= shown.time));
    const { t, gaps } = shown.spans.find((span) => span.name == camera.name);
    const silent = shown.time < t[0] - 0.1 || shown.time > t[1] + 0.1 || gaps.some(([a, b]) => a < shown.time && shown.time < b);
    const [image, caption] = camera.figure.children;
    if (camera.place != place) image.src = `data:image/jpeg;base64,${camera.jpeg[(camera.place = place)]}`;
    caption.textContent = `${camera.name} · frame ${camera.index[place]} at ${camera.t[place].toFixed(2)} s${silent ? " · silent now" : ""}`;
    camera.figure.classList.toggle("stale", silent);
  }
  placeCursors();
}

function play() {
  if (!shown) return;
  if (shown.time >= shown.end) seek(0);
  byId("play").textContent = "Pause";
  let before = performance.now();
  const advance = () => {
    const now = performance.now();
    seek(shown.time + (now - before) / 1000);
    before = now;
    shown.time < shown.end ? (animation = requestAnimationFrame(advance)) : pause();
  };
  advance();
}

function pause() {
  cancelAnimationFrame(animation);
  animation = null;
  byId("play").textContent = "Play";
}
