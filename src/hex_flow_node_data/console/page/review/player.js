// The cursor of the open episode, which cameras, timeline and plots all follow. Times are seconds of recording.
"use strict";

const NARROWEST_S = 0.5; // of a zoomed view
const ADDRESS_MS = 350; // browsers limit how often the address may change

/**
 * The value at `x` of the straight lines through the points (xs, ys).
 * @param {number} x
 * @param {number[]} xs
 * @param {number[]} ys
 */
function interpolate(x, xs, ys) {
  const index = clamp(lastAtOrBefore(xs, x), 0, xs.length - 2);
  return ys[index] + ((ys[index + 1] - ys[index]) * (x - xs[index])) / (xs[index + 1] - xs[index]);
}

const Player = {
  /** @type {Playback | null} */
  playback: null,
  duration: 0,
  time: 0,
  /** @type {Span} the stretch that the timeline and the plots show */
  view: [0, 1],
  /** @type {symbol | null} tells one run from the next */
  playing: null,
  addressTimer: 0,
  notedAt: 0,

  /**
   * Findings are timed on the topics' common clock.
   * @param {number} seconds
   */
  fromCommonClock(seconds) {
    const clock = Player.playback?.clock;
    return clock ? interpolate(seconds, clock.common_s, clock.recording_s) : seconds;
  },

  /**
   * @param {Row} row
   * @param {Playback} playback
   */
  open(row, playback) {
    [Player.playback, Player.duration, Player.view] = [playback, playback.duration_s, [0, playback.duration_s]];
    showText($("clock-note"), playback.clock_note);
    Cameras.open(row, playback.cameras);
    Plots.open(playback.plots);
    Player.followAddress();
  },

  close() {
    Player.playing = Player.playback = null;
    clearTimeout(Player.addressTimer);
    Plots.close();
  },

  /** Puts the cursor and the view where the address says. */
  followAddress() {
    if (!Player.playback) return;
    const [from, to] = (Address.get("view") ?? "").split(":").map(Number);
    Player.playing = null;
    Player.time = clamp(Number(Address.get("t") ?? EpisodeScreen.row?.trim?.[0]) || 0, 0, Player.duration);
    Player.setView(from || 0, to > from ? to - from : Player.duration);
  },

  /**
   * The time of the nearest frame. Far from any, as while a simulator stalls, the cursor stays where it is put.
   * @param {number} seconds
   */
  snap(seconds) {
    if (!Player.playback) return seconds;
    const { steps, step_s } = Player.playback;
    const nearest = steps[nearestIndex(steps, seconds)];
    return Math.abs(nearest - seconds) < step_s ? nearest : seconds;
  },

  /** @param {number} seconds */
  seek(seconds) {
    Player.playing = null;
    Player.moveTo(seconds);
  },

  /** @param {number} frames */
  step(frames) {
    const steps = Player.playback?.steps;
    if (steps) Player.seek(steps[clamp(nearestIndex(steps, Player.time) + frames, 0, steps.length - 1)]);
  },

  /** @param {number} seconds */
  moveTo(seconds) {
    Player.time = clamp(seconds, 0, Player.duration);
    const [from, to] = Player.view;
    if (Player.time < from || Player.time > to) Player.setView(Player.time - (to - from) / 4, to - from);
    else Player.show();
  },

  /** @param {number} factor */
  zoom(factor) {
    const width = Math.max((Player.view[1] - Player.view[0]) / factor, NARROWEST_S);
    Player.setView(Player.time - width / 2, width);
  },

  /**
   * @param {number} from
   * @param {number} width
   */
  setView(from, width) {
    const start = clamp(from, 0, Math.max(Player.duration - width, 0));
    Player.view = [start, Math.min(start + width, Player.duration)];
    $("zoom-all").disabled = $("zoom-out").disabled = !Player.isZoomed();
    Plots.showView();
    Timeline.showMarks();
    Player.show();
  },

  /** @returns {boolean} */
  isZoomed: () => Player.view[0] > 0 || Player.view[1] < Player.duration,

  toggle() {
    if (Player.playing) return Player.seek(Player.snap(Player.time));
    if (Player.time >= (Player.playback?.steps.at(-1) ?? 0)) Player.time = 0;
    const run = Symbol("this run");
    Player.playing = run;
    let before = performance.now();
    const advance = () => {
      if (Player.playing !== run) return;
      const now = performance.now();
      const time = Player.time + ((now - before) / 1000) * Number($("speed").value);
      before = now;
      if (time >= Player.duration) return Player.seek(Player.duration);
      Player.moveTo(time);
      requestAnimationFrame(advance);
    };
    advance();
  },

  show() {
    const { time, playback } = Player;
    if (!playback) return;
    const ownS = Math.max(interpolate(time, playback.clock.recording_s, playback.clock.common_s), 0);
    $("time").replaceChildren(
      `${time.toFixed(2)} / ${Player.duration.toFixed(2)} s`,
      make("span.muted", {}, playback.clock_note && ` · own clock ${ownS.toFixed(2)} s`),
    );
    showText($("play"), Player.playing ? "Pause" : "Play");
    Cameras.show(time);
    Timeline.showCursor();
    Plots.showValues(time);
    // The address gets the first change at once and the rest in turn. A link that was followed meanwhile wins.
    const { hash } = location;
    clearTimeout(Player.addressTimer);
    const waitMs = Player.notedAt + ADDRESS_MS - performance.now();
    Player.addressTimer = setTimeout(() => location.hash === hash && Player.noteInAddress(), waitMs);
  },

  noteInAddress() {
    if (!Player.playback || Address.get("episode") !== EpisodeScreen.name) return;
    Player.notedAt = performance.now();
    const view = Player.isZoomed() ? Player.view.map((seconds) => seconds.toFixed(3)).join(":") : null;
    const time = Number(Player.time.toFixed(4));
    Address.note({ t: time || EpisodeScreen.row?.trim ? time : null, view });
  },
};

$("play").onclick = Player.toggle;
$("frame-back").onclick = () => Player.step(-1);
$("frame-on").onclick = () => Player.step(1);
$("zoom-in").onclick = () => Player.zoom(2);
$("zoom-out").onclick = () => Player.zoom(0.5);
$("zoom-all").onclick = () => Player.setView(0, Player.duration);
// A reload must not wait for its turn.
addEventListener("beforeunload", Player.noteInAddress);
