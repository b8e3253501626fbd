// Which episodes the address selects. Filters combine, and each matches a whole value.
"use strict";

const METADATA_PREFIX = "where.";
const USABLE = "usable"; // a choice of verdict: fit or doubtful

const Filters = {
  /** Everything that can be filtered by: its name in the address, its title, and a row's value ("" for none). */
  facets() {
    const inRows = Library.rows.flatMap((row) => Object.keys(row.conditions));
    const inAddress = [...Address.read().keys()]
      .filter((name) => name.startsWith(METADATA_PREFIX))
      .map((name) => name.slice(METADATA_PREFIX.length));
    const metadata = [...new Set([...inRows, ...inAddress])].sort().map((key) => ({
      name: METADATA_PREFIX + key,
      title: key,
      key,
      of: (row) => (Object.hasOwn(row.conditions, key) ? row.conditions[key] : ""),
    }));
    return [
      { name: "outcome", title: "Outcome", of: (row) => row.outcome ?? "none", always: ["success", "failure", "none"] },
      {
        name: "verdict",
        title: "Verdict",
        of: (row) => row.verdict ?? "",
        always: ["fit", "doubtful", "unfit", USABLE],
      },
      { name: "task", title: "Task", of: (row) => row.task ?? "" },
      ...metadata,
    ];
  },

  /** The facets that the address sets, each with its `wanted` value. */
  active() {
    const address = Address.read();
    return Filters.facets()
      .filter((facet) => address.has(facet.name))
      .map((facet) => ({ ...facet, wanted: address.get(facet.name) }));
  },

  searchWords: () => Filters.wordsOf(Address.get("search") ?? ""),

  /** Without leading zeros, so that 12 finds episode_000012. */
  wordsOf: (text) => (text.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? []).map((word) => word.replace(/^0+(?=\d)/, "")),

  /** A test of whether a row passes every filter. */
  test() {
    const [active, wantedWords] = [Filters.active(), Filters.searchWords()];
    const passes = (facet, row) =>
      facet.name === "verdict" && facet.wanted === USABLE
        ? ["fit", "doubtful"].includes(row.verdict)
        : facet.of(row) === facet.wanted;
    const hasWords = (row) => {
      const words = Filters.wordsOf([row.name, row.task, row.outcome, row.note].join(" "));
      return wantedWords.every((word) => words.includes(word));
    };
    return (row) => active.every((facet) => passes(facet, row)) && (!wantedWords.length || hasWords(row));
  },

  rows: () => Library.rows.filter(Filters.test()),

  /** The nearest episode in that direction (1 or -1) that passes, whether or not `name` itself still does. */
  neighbour(name, direction) {
    const here = Library.rows.findIndex((row) => row.name === name);
    const onward = direction > 0 ? Library.rows.slice(here + 1) : Library.rows.slice(0, Math.max(here, 0)).reverse();
    return onward.find(Filters.test());
  },

  clearedAddress: () =>
    Address.with(Object.fromEntries([...Filters.active(), { name: "search" }].map(({ name }) => [name, null]))),

  search: make("input", {
    id: "search",
    type: "search",
    placeholder: "Number, task or note",
    oninput() {
      Address.note({ search: this.value || null });
      showScreen();
    },
  }),

  show() {
    const address = Address.read();
    const menus = Filters.facets().map((facet) => {
      const wanted = address.get(facet.name);
      const found = facet.always ?? Library.rows.map(facet.of).sort(new Intl.Collator("en", { numeric: true }).compare);
      return { name: facet.name, title: facet.title, wanted, values: [...new Set(found.concat(wanted ?? []))] };
    });
    const focused = document.activeElement.id;
    renderIfChanged($("filters"), menus, () => [
      ...menus.map(Filters.menu),
      make("label", {}, "Search", Filters.search),
    ]);
    if (focused) $(focused)?.focus();
    if (document.activeElement !== Filters.search) Filters.search.value = address.get("search") ?? "";
  },

  menu({ name, title, wanted, values }) {
    const wording = (value) => (name === "verdict" && value === USABLE ? "fit or doubtful" : value || "(none)");
    const options = ["any", ...values.map(wording)].map((text) => make("option", {}, text));
    const select = make("select", { id: `filter-${name}`, className: wanted === null ? "" : "set" }, ...options);
    select.selectedIndex = values.indexOf(wanted) + 1;
    select.onchange = () => Address.go({ [name]: values[select.selectedIndex - 1] ?? null });
    return make("label", {}, title, select);
  },
};
