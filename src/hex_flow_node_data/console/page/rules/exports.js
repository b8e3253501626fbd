// The command that exports the listed episodes: all of them that it can, and no others.
"use strict";

const LABEL_NAMES = ["task", "outcome", "note", "metadata", "trim", "segments"];

/**
 * One word of a POSIX shell.
 * @param {string} text
 */
const shellWord = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/**
 * The flags that select what this filter does; null if none can.
 * @param {Filter} filter
 * @param {Listing} listing
 */
function flagsOf({ name, facet, comparison, wanted }, listing) {
  if (name === "outcome") return ["--outcome", wanted];
  if (name === "verdict") return wanted === USABLE && listing.only_ok_agrees ? ["--only-ok"] : null;
  if (!wanted || wanted !== wanted.trim()) return null;
  const values = listing.episodes.map(facet.of).filter(Boolean);
  // `export` takes 1 and 1.0 as equal, and true and True, where a filter here does not. It also reads more as numbers.
  /** @param {string} other */
  const isAlike = (other) => other.toLowerCase() === wanted.toLowerCase() || Number(other) === Number(wanted);
  const agrees =
    comparison === "="
      ? !values.some((other) => other !== wanted && isAlike(other))
      : [wanted, ...values].every((value) => Number.isFinite(numberIn(value)));
  if (!agrees) return null;
  if (facet.key === undefined) return ["--task", wanted];
  // `--where` reads comparisons, spells lists its own way, and gives a label's name to the label.
  const { key } = facet;
  const isPlain = /^[\p{L}\p{N}_.-]+$/u.test(key) && !/[<>=![{]/.test(wanted) && !LABEL_NAMES.includes(key);
  return isPlain ? ["--where", `${key}${comparison}${wanted}`] : null;
}

/**
 * Why an export of rows would stop at some of these episodes. A set takes those whose rows are of the usual shape.
 * @param {Row[]} rows
 */
function stopsAmong(rows) {
  const checked = rows.filter((row) => row.shape !== null && !row.stop);
  const firstModes = Object.assign({}, ...checked.map((row) => row.modes).reverse()); // for a command that never spoke
  const shapes = checked.map((row) => JSON.stringify([row.shape, { ...firstModes, ...row.modes }]));
  const counts = new Map(shapes.map((shape) => [shape, 0]));
  for (const shape of shapes) counts.set(shape, (counts.get(shape) ?? 0) + 1);
  const [usual] = [...counts].reduce((best, entry) => (entry[1] > best[1] ? entry : best), ["", 0]);
  const odd = new Set(checked.filter((_, index) => shapes[index] !== usual));
  return new Map(
    rows.flatMap((row) => {
      const why = odd.has(row) ? "its cameras, columns or control mode are not those of the others" : row.stop;
      return why ? [[row, why]] : [];
    }),
  );
}

/**
 * @param {Listing} listing
 * @param {URLSearchParams} address
 * @param {string} format
 */
function exportOf(listing, address, format) {
  const listed = listing.episodes.filter(selectionOf(listing.episodes, address));
  const readable = listed.filter((row) => !row.error);
  /** @type {Map<Row, string>} */
  const stops = listing.row_formats.includes(format) ? stopsAmong(readable) : new Map();
  const rows = readable.filter((row) => !stops.has(row));
  const flags = filtersOf(listing.episodes, address).map((filter) => flagsOf(filter, listing));
  const byFlags = listing.sources_are_exact && flags.every(Boolean) && !address.get("search") && !stops.size;
  const words = [
    ...["hex-flow-data", "export", ...(byFlags ? listing.sources : rows.map((row) => row.path)), "dataset"],
    ...["--format", format, ...(listing.robot_file ? ["--robot", listing.robot_file] : [])],
    ...(byFlags ? flags.flatMap((some) => some ?? []) : []),
  ];
  return { command: words.map(shellWord).join(" "), rows, stops, unreadable: listed.length - readable.length };
}
