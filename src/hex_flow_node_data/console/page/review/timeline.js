// The timeline, and what lies over it and over every plot: cursor, trim, gaps, and dragging to seek, trim or mark.
"use strict";

const CLICK_PX = 5; // a pointer that moves less than this has clicked, not dragged
const TICKS_S = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1800, 3600];

const Timeline = {
  /** @type {{marks: HTMLElement, cursor: HTMLElement, ownMarks: () => HTMLElement[]}[]} its own, then each plot's */
  surfaces: [],
  tool: "seek",
  /** @type {number[] | null} the stretch of the finding that was clicked */
  highlight: null,
  /** @type {number[] | null} a trim or a segment in the making */
  dragged: null,

  /** @type {(seconds: number) => number} */
  percent: (seconds) => ((seconds - Player.view[0]) / (Player.view[1] - Player.view[0])) * 100,

  /**
   * @param {string} selector
   * @param {number[]} span
   */
  band(selector, [from, to], text = "") {
    const [left, right] = [from, to].map((seconds) => clamp(Timeline.percent(seconds), -1, 101));
    const band = make(`div.${selector}`, {}, text);
    Object.assign(band.style, { left: `${left}%`, width: `${right - left}%` });
    return band;
  },

  /**
   * Makes an element that spans the view follow the cursor and the pointer.
   * @param {HTMLElement} element
   * @param {() => HTMLElement[]} ownMarks its other bands
   */
  attach(element, ownMarks) {
    const surface = { marks: make("div.marks"), cursor: make("div.cursor"), ownMarks };
    element.append(surface.marks);
    element.onpointerdown = (event) => event.button === 0 && Timeline.drag(element, event);
    Timeline.surfaces.push(surface);
  },

  showMarks() {
    if (!Player.playback) return;
    const [whole, trim] = [Player.duration, EpisodeScreen.row?.trim];
    const cuts = trim
      ? [
          [0, trim[0]],
          [trim[1], whole],
        ]
      : [];
    for (const { marks, cursor, ownMarks } of Timeline.surfaces) {
      marks.replaceChildren(
        ...cuts.map((cut) => Timeline.band("cut", cut)),
        ...ownMarks(),
        ...(Timeline.highlight ? [Timeline.band("highlight", Timeline.highlight)] : []),
        ...(Timeline.dragged ? [Timeline.band("dragged", Timeline.dragged)] : []),
        cursor,
      );
    }
    Timeline.handles.forEach((handle, end) => {
      const percent = Timeline.percent(Math.min((trim ?? [0, whole])[end], whole));
      handle.style.left = `${percent}%`;
      handle.hidden = percent < 0 || percent > 100;
    });
  },

  showCursor() {
    for (const { cursor } of Timeline.surfaces) cursor.style.left = `${Timeline.percent(Player.time)}%`;
  },

  trackMarks() {
    const [from, to] = Player.view;
    const step = TICKS_S.find((seconds) => (to - from) / seconds <= 10) ?? to - from;
    const ticks = [];
    for (let count = Math.ceil(from / step); count * step < to; count++) {
      ticks.push(Timeline.band("tick", [count * step, (count + 1) * step], `${Number((count * step).toFixed(1))} s`));
    }
    const segments = (EpisodeScreen.row?.segments ?? []).map(({ kind, start_s, end_s, text }) =>
      Timeline.band(`segment.${kind === "intervention" ? kind : "subtask"}`, [start_s, end_s], text || kind),
    );
    const flags = EpisodeScreen.findings
      .filter((finding) => finding.at_s !== null)
      .map((finding) => Timeline.band(`flag.${finding.severity}`, EpisodeScreen.spanOf(finding)));
    return [...ticks, ...segments, ...flags];
  },

  /**
   * A click always seeks. A drag does what the tool says, or moves the end of the trim whose handle it began on.
   * @param {HTMLElement} element
   * @param {PointerEvent} down
   */
  drag(element, down) {
    const whole = Player.duration;
    /** @param {PointerEvent} event */
    const timeAt = ({ clientX }) => {
      const [box, [from, to]] = [element.getBoundingClientRect(), Player.view];
      const seconds = from + clamp((clientX - box.left) / box.width, 0, 1) * (to - from);
      const frame = Player.snap(seconds);
      return frame >= from && frame <= to && seconds > 0 && seconds < whole ? frame : seconds;
    };
    const handle = Timeline.handles.findIndex((candidate) => candidate.contains(/** @type {Node} */ (down.target)));
    const tool = handle < 0 ? Timeline.tool : "trim";
    const anchor = handle < 0 ? timeAt(down) : (EpisodeScreen.row?.trim ?? [0, whole])[1 - handle];
    const before = Player.time;
    const finish = () => {
      element.onpointermove = element.onpointerup = element.onpointercancel = Timeline.dragged = null;
      Timeline.showMarks();
    };
    element.setPointerCapture(down.pointerId);
    element.onpointermove = (event) => {
      if (!Player.playback) return finish();
      Player.seek(timeAt(event));
      if (tool === "seek" || (!Timeline.dragged && Math.abs(event.clientX - down.clientX) < CLICK_PX)) return;
      Timeline.dragged = [anchor, Player.time].sort((a, b) => a - b);
      Timeline.showMarks();
    };
    element.onpointerup = () => {
      const span = tool === "seek" ? null : Timeline.dragged; // a key may have begun a segment
      finish();
      if (span && span[0] < span[1]) Labelling.setSpan(tool, span);
    };
    element.onpointercancel = () => {
      finish(); // the touch has turned out to be a scroll
      Player.seek(before);
    };
    Player.seek(timeAt(down));
  },

  /** @param {string} tool */
  chooseTool(tool) {
    Timeline.tool = tool;
    for (const button of buttonsIn($("tools"))) button.ariaPressed = String(button.value === tool);
  },

  handles: [0, 1].map((end) => {
    const handle = make("div.handle.writes", { title: `Drag to trim the ${end ? "end" : "start"}` });
    handle.dataset.end = String(end);
    return handle;
  }),
};

$("track").append(...Timeline.handles);
Timeline.attach($("track"), Timeline.trackMarks);
Timeline.chooseTool("seek");
for (const button of buttonsIn($("tools"))) button.onclick = () => Timeline.chooseTool(button.value);
