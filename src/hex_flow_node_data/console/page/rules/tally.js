// Counting takes: towards the day's target, and for each value of a label as `info --by` does.
"use strict";

/** @typedef {{success: number, assisted: number, failure: number, unlabelled: number}} Tally */

const Z_95 = 1.959964; // 95% of a normal distribution lies within this many deviations

/**
 * A success that is unfit to train on does not count towards the target.
 * @param {Row[]} rows
 * @param {string | null} task null: whichever
 */
function progressOf(rows, task) {
  const ofTask = rows.filter((row) => task === null || row.task === task);
  const successes = ofTask.filter((row) => row.outcome === "success");
  const unfit = successes.filter((row) => row.verdict === "unfit").length;
  return {
    successes: successes.length - unfit,
    unfit,
    failures: ofTask.filter((row) => row.outcome === "failure").length,
    unlabelled: ofTask.filter((row) => row.outcome === null).length,
  };
}

/**
 * @param {Row[]} rows
 * @param {(row: Row) => string} groupOf
 */
function tallyBy(rows, groupOf) {
  /** @type {Map<string, Tally>} */
  const tallies = new Map();
  for (const row of rows) {
    const tally = tallies.get(groupOf(row)) ?? { success: 0, assisted: 0, failure: 0, unlabelled: 0 };
    tally[/** @type {keyof Tally} */ (row.result)]++;
    tallies.set(groupOf(row), tally);
  }
  return tallies;
}

/**
 * The share of attempts that succeeded without help, with Wilson's 95% interval. A report has no server to ask, so
 * this repeats episodes/tally.py, and a test holds the two together.
 * @param {Tally} tally
 */
function rateOf({ success, assisted, failure }) {
  const attempts = success + assisted + failure;
  if (!attempts) return null;
  const [rate, weight] = [success / attempts, Z_95 ** 2 / attempts];
  const centre = (rate + weight / 2) / (1 + weight);
  const reach = Math.sqrt(weight * rate * (1 - rate) + weight ** 2 / 4) / (1 + weight);
  return { rate, low: Math.max(centre - reach, 0), high: Math.min(centre + reach, 1) };
}
