// The cursor of the open episode, which cameras, timeline and plots all follow. Times are seconds of recording.
"use strict";

const NARROWEST_S = 0.5; // of a zoomed view

/** The value at `x` of the straight lines through the points (xs, ys). */
function interpolate(x, xs, ys) {
  const index = clamp(lastAtOrBefore(xs, x), 0, xs.length - 2);
  return ys[index] + ((ys[index + 1] - ys[index]) * (x - xs[index])) / (xs[index + 1] - xs[index]);
}

const Player = {
  playback: null, // its entries are those of `Playback` in playback.py
  time: 0,
  view: [0, 1], // the stretch that the timeline and the plots show
  playing: false,

  /** Findings are timed on the topics' common clock. */
  fromCommonClock: (seconds) => interpolate(seconds, Player.playback.clock.common_s, Player.playback.clock.recording_s),
  toCommonClock: (seconds) => interpolate(seconds, Player.playback.clock.recording_s, Player.playback.clock.common_s),

  open(row, playback) {
    Player.playback = playback;
    Player.view = [0, playback.duration_s];
    $("clock-note").textContent = playback.clock_note ?? "";
    $("clock-note").hidden = !playback.clock_note;
    Cameras.open(row, playback.cameras);
    Plots.open(playback.plots);
    const [from, to] = (Address.get("view") ?? "").split(":").map(Number);
    Player.time = clamp(Number(Address.get("t") ?? row.trim?.[0]) || 0, 0, playback.duration_s);
    Player.setView(from || 0, to > from ? to - from : playback.duration_s);
  },

  close() {
    Player.playing = false;
    Player.playback = null;
    clearTimeout(Player.addressTimer);
    Plots.close();
  },

  /** The time of the frame that is nearest. */
  snap: (seconds) => Player.playback.steps[nearestIndex(Player.playback.steps, seconds)],

  seek(seconds) {
    Player.playing = false;
    Player.moveTo(seconds);
  },

  step(frames) {
    const { steps } = Player.playback;
    Player.seek(steps[clamp(nearestIndex(steps, Player.time) + frames, 0, steps.length - 1)]);
  },

  moveTo(seconds) {
    Player.time = clamp(seconds, 0, Player.playback.duration_s);
    const [from, to] = Player.view;
    if (Player.time < from || Player.time > to) Player.setView(Player.time - (to - from) / 4, to - from);
    else Player.show();
  },

  zoom(factor) {
    const width = Math.max((Player.view[1] - Player.view[0]) / factor, NARROWEST_S);
    Player.setView(Player.time - width / 2, width);
  },

  setView(from, width) {
    const whole = Player.playback.duration_s;
    const start = clamp(from, 0, Math.max(whole - width, 0));
    Player.view = [start, Math.min(start + width, whole)];
    $("zoom-all").disabled = $("zoom-out").disabled = !Player.isZoomed();
    Plots.showView();
    Timeline.showMarks();
    Player.show();
  },

  isZoomed: () => Player.view[0] > 0 || Player.view[1] < Player.playback.duration_s,

  toggle() {
    if (Player.playing) return Player.seek(Player.snap(Player.time));
    const end = Player.playback.duration_s;
    if (Player.time >= Player.playback.steps.at(-1)) Player.time = 0;
    const run = (Player.playing = Symbol("this run"));
    let before = performance.now();
    const advance = () => {
      if (Player.playing !== run) return;
      const now = performance.now();
      const time = Player.time + ((now - before) / 1000) * $("speed").value;
      before = now;
      if (time >= end) return Player.seek(end);
      Player.moveTo(time);
      requestAnimationFrame(advance);
    };
    advance();
  },

  show() {
    const { time, playback } = Player;
    const ownClock = playback.clock_note ? ` · own clock ${Math.max(Player.toCommonClock(time), 0).toFixed(2)} s` : "";
    $("time").replaceChildren(
      `${time.toFixed(2)} / ${playback.duration_s.toFixed(2)} s`,
      make("span.muted", {}, ownClock),
    );
    $("play").textContent = Player.playing ? "Pause" : "Play";
    Cameras.show(time);
    Timeline.showCursor();
    Plots.showValues(time);
    // Browsers limit how often the address may change, so it gets the first change at once and the rest in turn.
    clearTimeout(Player.addressTimer);
    Player.addressTimer = setTimeout(Player.noteInAddress, Player.notedAt + 350 - performance.now());
  },

  notedAt: 0,
  noteInAddress() {
    if (!Player.playback || Address.get("episode") !== EpisodeScreen.name) return;
    Player.notedAt = performance.now();
    const view = Player.isZoomed() ? Player.view.map((seconds) => seconds.toFixed(3)).join(":") : null;
    Address.note({ t: Number(Player.time.toFixed(4)) || null, view });
  },
};

$("play").onclick = Player.toggle;
$("frame-back").onclick = () => Player.step(-1);
$("frame-on").onclick = () => Player.step(1);
$("zoom-in").onclick = () => Player.zoom(2);
$("zoom-out").onclick = () => Player.zoom(0.5);
$("zoom-all").onclick = () => Player.setView(0, Player.playback.duration_s);
// A reload must not wait for its turn.
addEventListener("beforeunload", Player.noteInAddress);
