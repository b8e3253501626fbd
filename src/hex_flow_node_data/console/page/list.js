// The list of episodes. Only the rows in sight are elements, so its length costs nothing.
"use strict";

const ROW_PX = 68;
const SPARE_ROWS = 6; // above and below those in sight, for scrolling and for the Tab key

function duration(seconds) {
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${(seconds / 60).toFixed(1)} min`;
}

const keptSeconds = (row) => (row.trim ? Math.min(row.trim[1], row.duration_s) - row.trim[0] : (row.duration_s ?? 0));
const verdictBadge = (row) => badge(row.verdict ?? "checking");

const ListScreen = {
  element: $("list"),
  rows: [],
  elements: new Map(), // what a row shows → its element
  scrollKey: null,
  lastOpened: null,

  keys: [
    {
      keys: ["j"],
      does: "Open the first episode",
      run: () => ListScreen.rows[0] && EpisodeScreen.go(ListScreen.rows[0]),
    },
    { keys: ["/"], does: "Search", run: () => Filters.search.focus() },
    { keys: ["u"], does: "Undo the last change", writes: true, run: () => Labelling.undo() },
  ],

  show() {
    const rows = (ListScreen.rows = Filters.rows());
    Filters.show();
    ExportCommand.show(rows);
    ListScreen.showTotals(rows);
    $("rows").style.height = `${rows.length * ROW_PX}px`;
    $("no-rows").hidden = rows.length > 0;
    $("no-rows").replaceChildren(
      ...(Library.rows.length
        ? notice("No episode matches", "Change or clear the filters.")
        : notice("No episodes yet", `Takes appear here as they are saved in ${Library.listing.sources.join(", ")}.`)),
    );
    // Each set of filters has its own scroll position, which outlives a reload.
    const scrollKey = `scroll ${location.pathname}${location.hash}`;
    if (ListScreen.scrollKey !== scrollKey) $("scroller").scrollTop = Number(sessionStorage.getItem(scrollKey));
    ListScreen.scrollKey = scrollKey;
    ListScreen.showRows();
  },

  leave() {
    ListScreen.scrollKey = null;
  },

  showTotals(rows) {
    const all = Library.rows.length;
    const seconds = rows.reduce((sum, row) => sum + keptSeconds(row), 0);
    const verdicts = ["fit", "doubtful", "unfit", "checking"]
      .map((word) => [word, rows.filter((row) => (row.verdict ?? "checking") === word).length])
      .filter(([, count]) => count);
    $("totals").replaceChildren(
      make(
        "strong",
        {},
        `${rows.length < all ? `${rows.length.toLocaleString("en")} of ` : ""}${counted(all, "episode")}`,
      ),
      make("span.muted", {}, duration(seconds)),
      ...verdicts.map(([word, count]) => badge(word, `${count.toLocaleString("en")} ${word}`)),
    );
    $("clear-filters").href = Filters.clearedAddress();
    $("clear-filters").hidden = !Filters.active().length && !Address.get("search");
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

  rowElement(row, position) {
    const extras = [...Object.entries(row.conditions).map((pair) => pair.join(" ")), row.note].filter(Boolean);
    const picture = row.has_camera && make("img.thumbnail", { src: Source.thumbnailUrl(row), alt: "" });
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
  sessionStorage.setItem(ListScreen.scrollKey, $("scroller").scrollTop);
  ListScreen.showRows();
};
new ResizeObserver(() => ListScreen.scrollKey && ListScreen.showRows()).observe($("scroller"));
