// The filters above the list and the overview, and the totals of what they select.
"use strict";

const LONGEST_MENU = 12; // numbers with more values than this get only a range
const SHORTEST_RANGE = 3;

/** @type {(seconds: number) => string} */
const duration = (seconds) => (seconds < 120 ? `${seconds.toFixed(1)} s` : `${(seconds / 60).toFixed(1)} min`);
/** @type {(row: Row) => number} */
const keptSeconds = ({ trim, duration_s }) => Math.min(trim?.[1] ?? Infinity, duration_s ?? 0) - (trim?.[0] ?? 0);

/** @typedef {{label: HTMLElement, show: (values: string[]) => void}} Control */

/**
 * @param {Facet} facet
 * @returns {Control}
 */
function menuFor({ name, title }) {
  // An option's value is JSON, so that "any" (null) differs from "none" ("").
  const menu = make("select", { id: `filter-${name}`, onchange: () => Address.go({ [name]: JSON.parse(menu.value) }) });
  /** @param {string | null} value */
  const option = (value) => ({
    value: JSON.stringify(value),
    text: name === "verdict" && value === USABLE ? "fit or doubtful" : (value ?? "any") || "(none)",
  });
  return {
    label: make("label", { title }, title, menu),
    show(values) {
      const wanted = Address.get(name);
      showMenu(menu, [...new Set([null, ...values, wanted])].map(option), JSON.stringify(wanted));
      menu.className = wanted === null ? "" : "set";
    },
  };
}

/**
 * An input that is an entry of the address, and filters as one types.
 * @param {string} name
 * @param {Partial<HTMLInputElement>} properties
 */
function addressInput(name, properties) {
  const input = make("input", properties);
  input.oninput = () => {
    Address.note({ [name]: input.value || null });
    showScreen();
  };
  const show = () => {
    // Only if it differs, since a half-typed number reads as empty.
    if (input.value !== (Address.get(name) ?? "")) input.value = Address.get(name) ?? "";
    input.className = Address.get(name) === null ? "" : "set";
  };
  return { input, show };
}

/**
 * @param {Facet} facet
 * @returns {Control}
 */
function rangeFor({ key, title }) {
  const ends = ["min", "max"].map((end) =>
    addressInput(`${end}.${key}`, { id: `${end}-${key}`, type: "number", step: "any", ariaLabel: `${title} ${end}` }),
  );
  return {
    label: make(
      "label.range",
      { title },
      `${title}, from – to`,
      make("span.line", {}, ...ends.map(({ input }) => input)),
    ),
    show(values) {
      const numbers = values.map(numberIn).filter(Number.isFinite);
      [Math.min(...numbers), Math.max(...numbers)].forEach((number, end) => {
        ends[end].input.placeholder = numbers.length ? String(Number(number.toPrecision(12))) : "";
        ends[end].show();
      });
    },
  };
}

const Filters = {
  /** @type {Map<string, Control>} kept, so that a new episode does not take the focus or what is being typed */
  controls: new Map(),
  search: addressInput("search", { id: "search", type: "search", placeholder: "Number, task or note" }),

  facets: () => facetsOf(Library.rows, Address.read()),
  active: () => filtersOf(Library.rows, Address.read()),
  rows: () => Library.rows.filter(selectionOf(Library.rows, Address.read())),

  /**
   * The nearest episode in that direction that passes, whether or not `name` itself still does.
   * @param {string | null} name
   * @param {1 | -1} direction
   */
  neighbour(name, direction) {
    const here = Library.rows.findIndex((row) => row.name === name);
    const onward = direction > 0 ? Library.rows.slice(here + 1) : Library.rows.slice(0, Math.max(here, 0)).reverse();
    return onward.find(selectionOf(Library.rows, Address.read()));
  },

  /** @param {Row[]} rows those that pass */
  show(rows) {
    const active = Filters.active();
    const [own, metadata] = [false, true].map((isMetadata) =>
      Filters.facets()
        .filter(({ key }) => (key !== undefined) === isMetadata)
        .flatMap((facet) => Filters.controlsOf(facet, active)),
    );
    // The metadata come last, since they may be so many that they scroll.
    const controls = [...own, { id: "search", label: SEARCH_LABEL }, ...metadata];
    const focused = document.activeElement;
    renderIfChanged(
      $("filters"),
      controls.map(({ id }) => id),
      () => controls.map(({ label }) => label),
    );
    if (focused instanceof HTMLElement && $("filters").contains(focused)) focused.focus();
    Filters.search.show();
    const names = [...active.map(({ name }) => name), "search"];
    $("clear-filters").href = Address.with(Object.fromEntries(names.map((name) => [name, null])));
    $("clear-filters").hidden = !active.length && !Address.get("search");
    Filters.showTotals(rows);
  },

  /**
   * A menu, a range, or for a few numbers both.
   * @param {Facet} facet
   * @param {Filter[]} active
   */
  controlsOf(facet, active) {
    const values = facet.always ?? [...new Set(Library.rows.map(facet.of))].sort(inNaturalOrder);
    const given = values.filter(Boolean);
    const numbers = facet.key === undefined ? [] : given.filter((value) => Number.isFinite(numberIn(value)));
    const inUse = active.filter((filter) => filter.facet.name === facet.name).map(({ comparison }) => comparison);
    const hasMenu = numbers.length < given.length || given.length <= LONGEST_MENU || inUse.includes("=");
    const hasRange = numbers.length >= SHORTEST_RANGE || inUse.some((comparison) => comparison !== "=");
    return [...(hasMenu ? [menuFor] : []), ...(hasRange ? [rangeFor] : [])].map((build) => {
      const id = `${build.name} ${facet.name}`;
      const control = Filters.controls.get(id) ?? build(facet);
      Filters.controls.set(id, control);
      control.show(values);
      return { id, label: control.label };
    });
  },

  /** @param {Row[]} rows */
  showTotals(rows) {
    const all = Library.rows.length;
    const seconds = rows.reduce((sum, row) => sum + Math.max(keptSeconds(row), 0), 0);
    const verdicts = ["fit", "doubtful", "unfit", "checking"].flatMap((word) => {
      const count = rows.filter((row) => (row.verdict ?? "checking") === word).length;
      return count ? badge(word, `${count.toLocaleString("en")} ${word}`) : [];
    });
    const count = `${rows.length < all ? `${rows.length.toLocaleString("en")} of ` : ""}${counted(all, "episode")}`;
    $("totals").replaceChildren(make("strong", {}, count), make("span.muted", {}, duration(seconds)), ...verdicts);
  },

  /**
   * What to show in place of episodes when none passes.
   * @param {Listing} listing
   */
  emptiness: ({ episodes, sources }) =>
    episodes.length
      ? notice("No episode matches", "Change or clear the filters.")
      : notice("No episodes yet", `Takes appear here as they are saved in ${sources.join(", ")}.`),
};

const SEARCH_LABEL = make("label", {}, "Search", Filters.search.input);

/** @type {Key} */
const SEARCH_KEY = { keys: ["/"], does: "Search", run: () => Filters.search.input.focus() };
