// A plot for each part of the robot, with its command dashed in the same colours, and for what no part names.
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
/** @type {(name: string) => string} a joint that has only a number must not read as a value */
const lineTitle = (name) => name.replace(/^\d+$/, "[$&]");
/** @type {(value: number | null) => string} */
const shortNumber = (value) => (value === null ? "–" : Math.abs(value) >= 1000 ? value.toFixed(0) : value.toFixed(3));

/**
 * A trace as uPlot takes them: with nulls inside each gap, so that no line crosses it.
 * @param {Trace} trace
 */
function tableOf({ t, lines, gaps, holds }) {
  /** @type {[number[], ...(number | null)[][]]} */
  const table = [[], ...lines.map(() => [])];
  const [times, ...columns] = table;
  /** @type {(time: number, index: number | null) => void} */
  const add = (time, index) => {
    times.push(time);
    for (const [number, { values }] of lines.entries()) columns[number].push(index === null ? null : values[index]);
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
  constructor({ title, unit, names, traces }) {
    this.names = names;
    this.traces = traces;
    this.outputs = traces.map(({ lines }) => lines.map(() => make("output")));
    const legend = names.map((name, number) => {
      const values = traces.flatMap(({ lines, is_command }, index) => {
        const output = this.outputs[index][lines.findIndex((line) => line.name === name)];
        return output ? [is_command ? " → " : " ", output] : [];
      });
      const entry = make("span", {}, lineTitle(name), ...values);
      entry.style.color = colourOf(number);
      return entry;
    });
    const [states, commands] = [false, true].map((is_command) =>
      [...new Set(traces.flatMap((trace) => (trace.is_command === is_command && trace.topic) || []))].join(", "),
    );
    const facts = [unit, states !== title && states].filter(Boolean).join(" · ");
    const about = make("span.muted", {}, facts, commands && ` → ${commands}, dashed`);
    const header = make("header", {}, make("strong", {}, title), about, make("span.legend", {}, ...legend));
    this.element = make("div.plot", {}, header);
  }

  draw() {
    const series = this.traces.flatMap(({ lines, is_command }) =>
      lines.map(({ name }) => ({
        stroke: colourOf(this.names.indexOf(name)),
        width: 1.25,
        dash: is_command ? [5, 4] : [],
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
      trace.lines.forEach(({ values }, line) => {
        this.outputs[number][line].textContent = shortNumber(absence ? null : values[index]);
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
