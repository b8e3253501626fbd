// A plot for each state, with the commands that move it dashed in the same colours.
"use strict";

const COLOURS = ["#62a8ff", "#f2b84b", "#43cf8b", "#ff8a8a", "#cf8cff", "#4fd8de", "#f58fd0", "#b9cf5a"];
const PLOT_PX = 128;
const AXIS_PX = 56; // --axis in review.css
const RIGHT_PX = 12;
const AXIS = {
  stroke: "#97a3b6",
  font: "11px sans-serif",
  grid: { stroke: "#252e3c", width: 1 },
  ticks: { show: false },
};

/** @type {(column: number) => string} */
const colourOf = (column) => COLOURS[column % COLOURS.length];
/** @type {(value: number | null) => string} */
const shortNumber = (value) => (value === null ? "–" : Math.abs(value) >= 1000 ? value.toFixed(0) : value.toFixed(3));

/**
 * A topic's columns as uPlot takes them: with nulls inside each gap, so that no line crosses it.
 * @param {Trace} trace
 */
function tableOf({ t, columns, gaps, holds }) {
  /** @type {[number[], ...(number | null)[][]]} */
  const table = [[], ...columns.map(() => [])];
  const [times, ...lines] = table;
  /** @type {(time: number, index: number | null) => void} */
  const add = (time, index) => {
    times.push(time);
    for (const [number, { values }] of columns.entries()) lines[number].push(index === null ? null : values[index]);
  };
  const beforeGap = new Set(gaps.map(([from]) => lastAtOrBefore(t, from)));
  const instant = 1e-5; // less than the time between any two samples
  t.forEach((time, index) => {
    add(time, index);
    const next = t[index + 1] ?? Player.duration;
    if (next <= time) return;
    if (holds) add(next - instant, index);
    else if (beforeGap.has(index)) for (const inside of [time + instant, next - instant]) add(inside, null);
  });
  return table;
}

class PlotView {
  /** @type {uPlot | undefined} */
  chart;

  /** @param {Plot} plot */
  constructor({ title, traces }) {
    this.traces = traces;
    this.outputs = traces.map((trace) => trace.columns.map(() => make("output")));
    const [first, ...commands] = traces;
    // The columns of one vector share its name, which is then said once.
    const fields = new Set(first.columns.map(({ name }) => name.replace(/\[\d+\]$/, "")));
    const field = fields.size === 1 && first.columns.length > 1 ? [...fields][0] : "";
    const legend = first.columns.map((column, number) => {
      const values = traces.flatMap((trace, index) => {
        const output = this.outputs[index][trace.columns.findIndex(({ name }) => name === column.name)];
        return output ? [index ? " → " : " ", output] : [];
      });
      const entry = make("span", {}, column.name.slice(field.length), ...values);
      entry.style.color = colourOf(number);
      return entry;
    });
    const against = commands.length ? ` → ${commands.map(({ topic }) => topic).join(", ")}, dashed` : "";
    const header = [
      make("strong", {}, title),
      make("span.muted", {}, field + against),
      make("span.legend", {}, ...legend),
    ];
    this.element = make("div.plot", {}, make("header", {}, ...header));
  }

  draw() {
    const series = this.traces.flatMap((trace, index) =>
      trace.columns.map(({ name }) => ({
        stroke: colourOf(this.traces[0].columns.findIndex((column) => column.name === name)),
        width: 1.25,
        dash: index ? [5, 4] : [],
        points: { show: false },
      })),
    );
    /** @type {uPlot.Options} */
    const options = {
      width: $("plots").clientWidth,
      height: PLOT_PX,
      padding: [6, RIGHT_PX, 6, 0],
      cursor: { show: false }, // and with it uPlot's own dragging and zooming
      legend: { show: false },
      pxAlign: false,
      scales: { x: { time: false, range: () => Player.view } },
      axes: [
        { ...AXIS, size: 0, values: () => [], grid: { show: false } },
        { ...AXIS, size: AXIS_PX, space: 24 },
      ],
      series: [{}, ...series],
    };
    const tables = this.traces.map(tableOf);
    const expandNulls = 2; // uPlot's NULL_EXPAND: a gap also covers the other topics' times inside it
    const data = uPlot.join(
      tables,
      tables.map((table) => table.map(() => expandNulls)),
    );
    this.chart = new uPlot(options, data, this.element);
    const gaps = this.traces.flatMap((trace) => silencesOf(trace, Player.duration));
    Timeline.attach(this.chart.over, () => gaps.map((gap) => Timeline.band("gap", gap)));
  }

  /** @param {number} time */
  showValues(time) {
    this.traces.forEach((trace, number) => {
      const { index, absence } = sampleAt(trace, time);
      trace.columns.forEach(({ values }, column) => {
        this.outputs[number][column].textContent = shortNumber(absence ? null : values[index]);
      });
    });
  }
}

const Plots = {
  /** @type {PlotView[]} */
  views: [],

  /** @param {Plot[]} plots */
  open(plots) {
    Plots.views = plots.map((plot) => new PlotView(plot));
    $("plots").replaceChildren(...Plots.views.map((view) => view.element));
    if (!plots.length) $("plots").append(make("p.empty", {}, "This episode has no numbers to plot."));
    for (const view of Plots.views) view.draw();
  },

  close() {
    for (const view of Plots.views) view.chart?.destroy();
    Plots.views = [];
    Timeline.surfaces.length = 1;
  },

  showView() {
    for (const { chart } of Plots.views) chart?.setScale("x", { min: Player.view[0], max: Player.view[1] });
  },

  /** @param {number} time */
  showValues(time) {
    for (const view of Plots.views) view.showValues(time);
  },

  /**
   * Tints the plots of these topics, and scrolls to the first of them.
   * @param {(string | null)[]} topics
   */
  reveal(topics) {
    const named = Plots.views.filter((view) => view.traces.some((trace) => topics.includes(trace.topic)));
    for (const view of Plots.views) view.element.classList.toggle("named", named.includes(view));
    if (named.length) $("plots").scrollTop = named[0].element.offsetTop;
    $("plots").scrollIntoView({ block: "nearest" });
  },
};

new ResizeObserver(() => {
  for (const { chart } of Plots.views) chart?.setSize({ width: $("plots").clientWidth, height: PLOT_PX });
}).observe($("plots"));
