// The list of episodes. Only the rows in sight are elements, so its length costs nothing.
"use strict";

const ROW_PX = 68;
const SPARE_ROWS = 6; // above and below those in sight, for scrolling and for the Tab key

/** @param {Row} row */
const verdictBadge = (row) => badge(row.verdict ?? "checking");

/** @type {Key[]} */
const LIST_KEYS = [
  { keys: ["j"], does: "Open the first episode", run: () => ListScreen.openFirst() },
  SEARCH_KEY,
  ...UNDO_KEYS,
];

const ListScreen = {
  element: $("list"),
  /** @type {Row[]} */
  rows: [],
  /** @type {Map<string, HTMLElement>} what a row shows → its element */
  elements: new Map(),
  /** @type {string | null} */
  scrollKey: null,
  /** @type {string | null} */
  lastOpened: null,

  keys: LIST_KEYS,

  openFirst() {
    if (ListScreen.rows.length) EpisodeScreen.go(ListScreen.rows[0]);
  },

  /** @param {Listing} listing */
  show(listing) {
    const rows = Filters.rows();
    ListScreen.rows = rows;
    Filters.show(rows);
    showExport(listing);
    $("rows").style.height = `${rows.length * ROW_PX}px`;
    $("no-rows").hidden = rows.length > 0;
    $("no-rows").replaceChildren(...Filters.emptiness(listing));
    // Each set of filters has its own scroll position, which outlives a reload.
    const scrollKey = `scroll ${location.pathname}${location.hash}`;
    if (ListScreen.scrollKey !== scrollKey) $("scroller").scrollTop = Number(sessionStorage.getItem(scrollKey));
    ListScreen.scrollKey = scrollKey;
    ListScreen.showRows();
  },

  leave() {
    ListScreen.scrollKey = null;
  },

  showRows() {
    const { scrollTop, clientHeight } = $("scroller");
    const first = Math.max(Math.floor(scrollTop / ROW_PX) - SPARE_ROWS, 0);
    const inSight = ListScreen.rows.slice(first, Math.ceil((scrollTop + clientHeight) / ROW_PX) + SPARE_ROWS);
    const before = ListScreen.elements;
    ListScreen.elements = new Map(
      inSight.map((row, offset) => {
        const shown = JSON.stringify([row, first + offset, location.hash, row.name === ListScreen.lastOpened]);
        return [shown, before.get(shown) ?? ListScreen.rowElement(row, first + offset)];
      }),
    );
    for (const [shown, element] of before) if (!ListScreen.elements.has(shown)) element.remove();
    // Elements that stay are not moved, which would take their focus.
    [...ListScreen.elements.values()].forEach((element, index) => {
      if (!element.isConnected) $("rows").insertBefore(element, $("rows").children[index] ?? null);
    });
  },

  /**
   * @param {Row} row
   * @param {number} position
   */
  rowElement(row, position) {
    const extras = [...Object.entries(row.conditions).map((pair) => pair.join(" ")), row.note].filter(Boolean);
    const picture = row.cameras.length > 0 && make("img.thumbnail", { src: Source.thumbnailUrl(row), alt: "" });
    const element = make(
      `a.row.${row.name === ListScreen.lastOpened ? "last-opened" : ""}`,
      { href: Address.with({ episode: row.name }) },
      picture || make("span.thumbnail"),
      make(
        "span.about",
        {},
        make("strong", {}, shortName(row.name)),
        make("span", {}, row.task),
        make("small", {}, extras.join(" · ")),
      ),
      make(
        "span.length",
        {},
        row.duration_s !== null && make("span", {}, duration(row.duration_s)),
        row.trim && make("small", {}, `${duration(keptSeconds(row))} kept`),
      ),
      make("span", {}, row.outcome ? badge(row.outcome) : make("small", {}, "no outcome")),
      make("span", {}, verdictBadge(row)),
      make(`span.reason.${row.verdict === "fit" ? "muted" : ""}`, { title: row.reason }, row.reason),
    );
    Object.assign(element.style, { top: `${position * ROW_PX}px`, height: `${ROW_PX}px` });
    return element;
  },
};

$("scroller").onscroll = () => {
  if (!ListScreen.scrollKey) return;
  sessionStorage.setItem(ListScreen.scrollKey, String($("scroller").scrollTop));
  ListScreen.showRows();
};
new ResizeObserver(() => ListScreen.scrollKey && ListScreen.showRows()).observe($("scroller"));
