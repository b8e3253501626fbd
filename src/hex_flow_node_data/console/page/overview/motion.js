// Each column of each part, with all takes overlaid. The line under the pointer is marked in every chart.
"use strict";

/**
 * @typedef {{row: Row, motion: Motion, values: (number | null)[]}} TakeLine
 * @typedef {{line: TakeLine, index: number}} Pointed a line, and the point of it that is nearest to the pointer
 */

const CHART_PX = 124;
const POINTER_REACH_PX = 14;
const TIME_AXES = [
  { value: "", text: "share of each take" },
  { value: "seconds", text: "seconds" },
];
const OUTCOME_COLOURS = { none: "#97a3b6", success: "#43cf8b", failure: "#ff7070" }; // the last lies on top

class MotionChart {
  /** @type {TakeLine[]} */
  lines = [];
  inSeconds = false;
  /** @type {uPlot | undefined} */
  chart;
  isInSight = false;
  isStale = true;

  /** @param {string} name */
  constructor(name) {
    this.marker = make("canvas.pointed");
    this.element = make("div.chart", {}, make("small", {}, lineTitle(name)));
    // Hundreds of lines take a while, so only the charts in sight are drawn.
    new IntersectionObserver((entries) => {
      this.isInSight = entries.at(-1)?.isIntersecting ?? false;
      this.drawIfDue();
    }).observe(this.element);
    new ResizeObserver(() => {
      if (this.chart?.width === this.element.clientWidth) return;
      this.chart?.destroy(); // also out of sight, where it would keep its old width
      [this.chart, this.isStale] = [undefined, true];
      this.drawIfDue();
    }).observe(this.element);
  }

  /**
   * @param {TakeLine[]} lines
   * @param {boolean} inSeconds
   */
  show(lines, inSeconds) {
    [this.lines, this.inSeconds, this.isStale] = [lines, inSeconds, true];
    this.drawIfDue();
  }

  /** @param {Motion} motion */
  lengthOf({ start_s, end_s }) {
    return this.inSeconds ? end_s - start_s : 100;
  }

  /** uPlot draws the axes. It wants one x for all its lines, which takes of different lengths do not have. */
  drawIfDue() {
    if (!this.isStale || !this.isInSight || !this.element.clientWidth) return;
    this.isStale = false;
    let [longest, low, high] = [0, Infinity, -Infinity];
    for (const { motion, values } of this.lines) {
      longest = Math.max(longest, this.lengthOf(motion));
      for (const value of values) if (value !== null) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
    const unit = this.inSeconds ? " s" : "%";
    /** @type {uPlot.Options} */
    const options = {
      width: this.element.clientWidth,
      height: CHART_PX,
      padding: [6, 16, 0, 0],
      cursor: { show: false },
      legend: { show: false },
      scales: { x: { time: false } },
      axes: [
        { ...AXIS, size: 20, gap: 2, space: 44, values: (_, ticks) => ticks.map((tick) => `${tick}${unit}`) },
        { ...AXIS, size: 42, space: 22 },
      ],
      series: [{}, { paths: () => null, points: { show: false } }],
      hooks: { draw: [(chart) => this.drawLines(chart)] },
    };
    this.chart?.destroy();
    this.chart = new uPlot(options, [[0, longest || 1], low <= high ? [low, high] : [0, 1]], this.element);
    const { over } = this.chart;
    over.append(this.marker);
    over.onpointermove = (event) => Motions.point(this.nearestTo(event));
    over.onpointerleave = () => Motions.point(null);
    over.onclick = (event) => Motions.open(this.nearestTo(event));
  }

  /**
   * A line's points, from the top left of the chart's area of this size; null where it has no value.
   * @param {uPlot} chart
   * @param {TakeLine} line
   * @param {{width: number, height: number}} area
   */
  pointsOf({ scales }, { motion, values }, { width, height }) {
    const [low, high] = [scales.y.min ?? 0, scales.y.max ?? 1];
    const step = (this.lengthOf(motion) / (scales.x.max ?? 1) / (values.length - 1)) * width;
    return values.map((value, index) =>
      value === null ? null : { x: index * step, y: ((high - value) / (high - low)) * height },
    );
  }

  /** @param {uPlot} chart */
  drawLines(chart) {
    const { ctx, bbox } = chart;
    ctx.save();
    ctx.translate(bbox.left, bbox.top);
    // A crowd is faint and thin, and yet a line that leaves it can be seen.
    [ctx.globalAlpha, ctx.lineWidth] = [clamp(4 / Math.sqrt(this.lines.length), 0.45, 0.9), devicePixelRatio];
    for (const [outcome, colour] of Object.entries(OUTCOME_COLOURS)) {
      ctx.strokeStyle = colour;
      const lines = this.lines.filter(({ row }) => (knownOutcome(row) ?? "none") === outcome);
      for (const line of lines) strokeThrough(ctx, this.pointsOf(chart, line, bbox));
    }
    ctx.restore();
  }

  /**
   * @param {MouseEvent} event
   * @returns {Pointed | null}
   */
  nearestTo({ clientX, clientY }) {
    if (!this.chart) return null;
    const area = this.chart.over.getBoundingClientRect();
    const pointer = { x: clientX - area.left, y: clientY - area.top };
    let [nearest, least] = [/** @type {Pointed | null} */ (null), POINTER_REACH_PX];
    for (const line of this.lines) {
      const points = this.pointsOf(this.chart, line, area);
      points.forEach((point, index) => {
        const distance = point ? distanceToStretch(pointer, point, points[index + 1] ?? point) : Infinity;
        if (distance < least) [nearest, least] = [{ line, index }, distance];
      });
    }
    return nearest;
  }

  /** @param {string | undefined} id of the episode whose line to mark */
  mark(id) {
    const [line, context] = [this.lines.find(({ row }) => row.id === id), this.marker.getContext("2d")];
    if (!this.chart || !context) return;
    const { width, height } = this.chart.bbox;
    Object.assign(this.marker, { width, height }); // which also clears it
    this.chart.over.style.cursor = line ? "pointer" : "default";
    [context.strokeStyle, context.lineWidth] = ["#fff", 2 * devicePixelRatio];
    if (line) strokeThrough(context, this.pointsOf(this.chart, line, { width, height }));
  }
}

/** @typedef {{x: number, y: number}} Point */

/**
 * @param {CanvasRenderingContext2D} context
 * @param {(Point | null)[]} points
 */
function strokeThrough(context, points) {
  context.beginPath();
  points.forEach((point, index) => {
    if (point && points[index - 1]) context.lineTo(point.x, point.y);
    else if (point) context.moveTo(point.x, point.y);
  });
  context.stroke();
}

/** @type {(point: Point, from: Point, to: Point) => number} */
function distanceToStretch(point, from, to) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const along = clamp(((point.x - from.x) * dx + (point.y - from.y) * dy) / (dx ** 2 + dy ** 2) || 0, 0, 1);
  return Math.hypot(from.x + along * dx - point.x, from.y + along * dy - point.y);
}

const Motions = {
  /** @type {Map<string, Motion | null>} by `keyOf` */
  known: new Map(),
  isLoading: false,
  /** @type {Map<string, MotionChart>} by part, unit and column */
  charts: new Map(),
  drawn: "",
  note: "",

  /** @type {(row: Row) => string} */
  keyOf: (row) => JSON.stringify([row.id, row.trim, row.robot]),

  /** @param {Row[]} rows */
  show(rows) {
    const inSeconds = OverviewScreen.choice($("motion-time"), "time", TIME_AXES) === "seconds";
    const unknown = rows.filter((row) => !Motions.known.has(Motions.keyOf(row)));
    Motions.load(unknown.filter((row) => row.robot !== null));
    const takes = rows.flatMap((row) => {
      const motion = Motions.known.get(Motions.keyOf(row));
      return motion ? { row, motion } : [];
    });
    const drawn = JSON.stringify([
      inSeconds,
      unknown.length,
      takes.map(({ row }) => [Motions.keyOf(row), row.outcome]),
    ]);
    if (drawn === Motions.drawn) return;
    Motions.drawn = drawn;
    Motions.note = `· ${counted(takes.length, "take")}${unknown.length ? `, ${unknown.length} to come` : ""}`;
    Motions.point(null);
    Motions.showParts(
      takes,
      inSeconds,
      unknown.length ? "Reading the takes…" : "No part of a robot was found in them.",
    );
  },

  /** @param {Row[]} rows that have been checked */
  async load(rows) {
    if (Motions.isLoading || !rows.length) return;
    Motions.isLoading = true;
    const motions = await Source.motions(rows).catch((error) => toast(messageOf(error), "error"));
    Motions.isLoading = false;
    const arrived = rows.filter((row) => motions && row.id in motions);
    for (const row of arrived) Motions.known.set(Motions.keyOf(row), motions?.[row.id] ?? null);
    if (arrived.length) showScreen();
  },

  /**
   * Days whose parts have the same names share charts, unless their units differ.
   * @param {{row: Row, motion: Motion}[]} takes
   * @param {boolean} inSeconds
   * @param {string} ifNone
   */
  showParts(takes, inSeconds, ifNone) {
    /** @type {Map<string, {name: string, unit: string | null, columns: Map<string, TakeLine[]>}>} */
    const parts = new Map();
    for (const { row, motion } of takes) {
      for (const { name, unit, lines } of motion.parts) {
        const part = parts.get(`${name} ${unit}`) ?? { name, unit, columns: new Map() };
        parts.set(`${name} ${unit}`, part);
        for (const { name: column, values } of lines) {
          if (!part.columns.has(column)) part.columns.set(column, []);
          part.columns.get(column).push({ row, motion, values });
        }
      }
    }
    /** @type {(part: string, column: string) => MotionChart} */
    const chartOf = (part, column) => {
      const chart = Motions.charts.get(`${part} ${column}`) ?? new MotionChart(column);
      Motions.charts.set(`${part} ${column}`, chart);
      return chart;
    };
    const layout = [...parts].map(([key, { columns }]) => [key, ...columns.keys()]);
    renderIfChanged($("parts"), layout.length ? layout : ifNone, () => {
      const sections = [...parts].flatMap(([key, { name, unit, columns }]) => [
        make("h3", {}, name, make("span", {}, unit && ` · ${unit}`)),
        make("div.charts", {}, ...[...columns.keys()].map((column) => chartOf(key, column).element)),
      ]);
      return sections.length ? sections : [make("p.empty", {}, ifNone)];
    });
    for (const [key, { columns }] of parts) {
      for (const [column, lines] of columns) chartOf(key, column).show(lines, inSeconds);
    }
  },

  /** @param {Pointed | null} pointed */
  point(pointed) {
    const row = pointed?.line.row;
    $("motion-note").textContent = row ? `· ${shortName(row.name)}, ${row.outcome ?? "no outcome"}` : Motions.note;
    for (const chart of Motions.charts.values()) chart.mark(row?.id);
  },

  /** @param {Pointed | null} pointed */
  open(pointed) {
    if (!pointed) return;
    const { row, motion, values } = pointed.line;
    const seconds = motion.start_s + ((motion.end_s - motion.start_s) * pointed.index) / (values.length - 1);
    Motions.point(null);
    Address.go({ ...EpisodeScreen.addressOf(row), t: seconds.toFixed(2) });
  },
};
