// Which episodes an address selects. Filters combine: a menu matches a whole value, and a range includes its ends.
"use strict";

/**
 * @typedef {object} Facet something that episodes can be filtered or counted by
 * @property {string} name in the address
 * @property {string} title
 * @property {string} [key] of the metadata
 * @property {(row: Row) => string} of a row's value, or "" for none
 * @property {string[]} [always] its values, if they are fixed
 *
 * @typedef {{name: string, facet: Facet, comparison: "=" | ">=" | "<=", wanted: string}} Filter
 */

const USABLE = "usable"; // a choice of verdict: fit or doubtful
const METADATA_ENTRY = /^(?:where|min|max)\.(.*)$/s;
const NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;
const UNSPACED = "\\p{scx=Han}\\p{scx=Hira}\\p{scx=Kana}\\p{sc=Hang}\\p{sc=Thai}\\p{sc=Laoo}\\p{sc=Khmr}\\p{sc=Mymr}";
const UNSPACED_START = new RegExp(`^[${UNSPACED}]`, "u");
const LETTER = "[\\p{L}\\p{M}\\p{N}]";
const WORD = new RegExp(`(?:(?=[${UNSPACED}])${LETTER})+|(?:(?![${UNSPACED}])${LETTER})+`, "gu");

const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;

/**
 * NaN for any text but a plain number.
 * @param {string} text
 */
const numberIn = (text) => (NUMBER.test(text.trim()) ? Number(text) : Number.NaN);

/**
 * Without leading zeros, so that 12 finds episode_000012.
 * @param {string} text
 */
const wordsOf = (text) =>
  (text.normalize("NFKC").toLowerCase().match(WORD) ?? []).map((word) => word.replace(/^0+(?=\d)/, ""));

/**
 * @param {Row[]} rows
 * @param {URLSearchParams} address
 * @returns {Facet[]}
 */
function facetsOf(rows, address) {
  const inRows = rows.flatMap((row) => Object.keys(row.conditions));
  const inAddress = [...address.keys()].flatMap((name) => METADATA_ENTRY.exec(name)?.[1] ?? []);
  /** @type {Facet[]} */
  const metadata = [...new Set([...inRows, ...inAddress])].sort().map((key) => ({
    name: `where.${key}`,
    title: key,
    key,
    of: (row) => (Object.hasOwn(row.conditions, key) ? row.conditions[key] : ""),
  }));
  return [
    { name: "outcome", title: "Outcome", of: (row) => row.outcome ?? "none", always: ["success", "failure", "none"] },
    { name: "verdict", title: "Verdict", of: (row) => row.verdict ?? "", always: ["fit", "doubtful", "unfit", USABLE] },
    { name: "task", title: "Task", of: (row) => row.task ?? "" },
    ...metadata,
  ];
}

/**
 * The filters that the address sets.
 * @param {Row[]} rows
 * @param {URLSearchParams} address
 * @returns {Filter[]}
 */
function filtersOf(rows, address) {
  return facetsOf(rows, address).flatMap((facet) => {
    /** @type {[string, Filter["comparison"]][]} */
    const entries = [[facet.name, "="]];
    if (facet.key !== undefined) entries.push([`min.${facet.key}`, ">="], [`max.${facet.key}`, "<="]);
    return entries.flatMap(([name, comparison]) => {
      const wanted = address.get(name);
      return wanted === null ? [] : { name, facet, comparison, wanted };
    });
  });
}

/**
 * @param {Filter} filter
 * @param {Row} row
 */
function passes({ name, facet, comparison, wanted }, row) {
  const value = facet.of(row);
  if (comparison === ">=") return numberIn(value) >= numberIn(wanted);
  if (comparison === "<=") return numberIn(value) <= numberIn(wanted);
  return name === "verdict" && wanted === USABLE ? value === "fit" || value === "doubtful" : value === wanted;
}

/**
 * Whole words, or any part of a text in a script that does not part its words with spaces.
 * @param {Row} row
 * @param {string[]} wantedWords
 */
function hasWords(row, wantedWords) {
  const words = wordsOf([row.name, row.task, row.outcome, row.note].join(" "));
  return wantedWords.every((wanted) =>
    UNSPACED_START.test(wanted) ? words.some((word) => word.includes(wanted)) : words.includes(wanted),
  );
}

/**
 * A test of whether a row passes every filter and the search.
 * @param {Row[]} rows
 * @param {URLSearchParams} address
 * @returns {(row: Row) => boolean}
 */
function selectionOf(rows, address) {
  const [filters, wantedWords] = [filtersOf(rows, address), wordsOf(address.get("search") ?? "")];
  return (row) => filters.every((filter) => passes(filter, row)) && (!wantedWords.length || hasWords(row, wantedWords));
}
