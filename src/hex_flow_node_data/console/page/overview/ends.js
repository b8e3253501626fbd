// Each take's first and last picture, grouped by outcome, so that uneven starts and a wrong "success" show.
"use strict";

const OUTCOME_GROUPS = [
  { outcome: "success", title: "Success" },
  { outcome: "failure", title: "Failure" },
  { outcome: null, title: "No outcome" },
];
const ENDS_SHOWN = [
  { value: "", text: "both" },
  { value: "first", text: "first" },
  { value: "last", text: "last" },
];

/** Loads a picture as it comes near. The browser's own lazy loading would fetch three screens of them first. */
const picturesInSight = new IntersectionObserver(
  (entries, observer) => {
    for (const { target, isIntersecting } of entries) {
      if (!isIntersecting) continue;
      observer.unobserve(target);
      target.setAttribute("src", target.getAttribute("data-src") ?? "");
    }
  },
  { root: $("groups"), rootMargin: "150px" },
);

const Ends = {
  /** @type {Map<string, HTMLElement>} what a tile shows → its element, which then need not load its pictures again */
  tiles: new Map(),

  /** @param {Row[]} rows */
  show(rows) {
    const cameras = [...new Set(rows.flatMap((row) => row.cameras))];
    const options = cameras.map((value) => ({ value, text: value }));
    const camera = OverviewScreen.choice($("ends-camera"), "camera", options);
    const end = OverviewScreen.choice($("ends-shown"), "end", ENDS_SHOWN);
    /** @type {("first" | "last")[]} */
    const ends = end === "first" || end === "last" ? [end] : ["first", "last"];
    const keys = rows.map((row) => JSON.stringify([row.id, row.trim, row.task, row.cameras, camera, ends]));
    const before = Ends.tiles;
    const tiles = rows.map((row, index) => before.get(keys[index]) ?? Ends.tile(row, camera, ends));
    Ends.tiles = new Map(tiles.map((tile, index) => [keys[index], tile]));
    $("groups").classList.toggle("single", ends.length === 1);
    renderIfChanged($("groups"), [keys, rows.map((row) => row.outcome)], () =>
      OUTCOME_GROUPS.flatMap(({ outcome, title }) => {
        const members = tiles.filter((_, index) => knownOutcome(rows[index]) === outcome);
        const heading = make("h3", {}, badge(outcome ?? "", `${title} · ${members.length.toLocaleString("en")}`));
        return members.length
          ? make(`section.${outcome ?? "none"}`, {}, heading, make("div.tiles", {}, ...members))
          : [];
      }),
    );
  },

  /**
   * @param {Row} row
   * @param {string} camera
   * @param {("first" | "last")[]} ends
   */
  tile(row, camera, ends) {
    const missing = () => make("span.missing", {}, "no picture");
    const pictures = ends.map((end) => {
      if (!row.cameras.includes(camera)) return missing();
      const picture = make("img", { alt: `${end} picture` });
      picture.dataset.src = Source.endUrl(row, camera, end);
      picturesInSight.observe(picture);
      picture.onerror = () => picture.replaceWith(missing());
      return picture;
    });
    const tile = make("a.tile", { title: row.task ?? "" }, ...pictures, make("small", {}, shortName(row.name)));
    // The filters may have changed since the tile was made, so its address is made when it is about to be used.
    const link = () => tile.setAttribute("href", Address.with(EpisodeScreen.addressOf(row)));
    for (const type of ["pointerdown", "focus", "click"]) tile.addEventListener(type, link);
    link();
    return tile;
  },
};
