// Which sample of a stream belongs to a moment. Times are seconds of recording.
"use strict";

/**
 * @typedef {[number, number]} Span
 * @typedef {{t: number[], gaps: number[][], reach_s: number, holds?: boolean}} Samples a camera or a trace
 */

const PAIRING_S = 0.015; // as in training rows, a sample this near counts even from the edge of a gap

/**
 * The index of the last of the sorted `values` that is at most `value`; -1 if there is none.
 * @param {number[]} values
 * @param {number} value
 */
function lastAtOrBefore(values, value) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

/**
 * @param {number[]} values sorted
 * @param {number} value
 */
function nearestIndex(values, value) {
  const before = Math.max(lastAtOrBefore(values, value), 0);
  return values[before + 1] - value < value - values[before] ? before + 1 : before;
}

/**
 * The nearest sample, and if that does not stand for this moment, why not.
 * @param {Samples} samples
 * @param {number} time
 * @returns {{index: number, absence: "not begun" | "gap" | "ended" | null}}
 */
function sampleAt({ t, gaps, reach_s, holds }, time) {
  if (holds) return { index: Math.max(lastAtOrBefore(t, time), 0), absence: time < t[0] ? "not begun" : null };
  const index = nearestIndex(t, time);
  if (time < t[0] - reach_s) return { index, absence: "not begun" };
  if (time > t[t.length - 1] + reach_s) return { index, absence: "ended" };
  const isInGap = gaps.some(([from, to]) => from < time && time < to) && Math.abs(t[index] - time) > PAIRING_S;
  return { index, absence: isInGap ? "gap" : null };
}

/**
 * The stretches in which a steady stream has no sample: its gaps, a late start and an early end.
 * @param {Samples} samples
 * @param {number} duration
 * @returns {number[][]}
 */
function silencesOf({ t, gaps, reach_s, holds }, duration) {
  const ends = [
    [0, t[0]],
    [t[t.length - 1], duration],
  ];
  return holds ? [] : [...gaps, ...ends.filter(([from, to]) => to - from > reach_s)];
}
