// The tally of `info --by`, for the task or an entry of the metadata.
"use strict";

/** @type {(share: number) => string} */
const percent = (share) => `${(share * 100).toFixed(0)}%`;

/**
 * An outcome that was typed into a labels file may be any word.
 * @param {Row} row
 */
const knownOutcome = ({ outcome }) => (outcome === "success" || outcome === "failure" ? outcome : null);

const OutcomesBy = {
  /** @param {Row[]} rows */
  show(rows) {
    const facets = Filters.facets().filter((facet) => !facet.always);
    const options = facets.map(({ name, title }) => ({ value: name, text: `by ${name === "task" ? name : title}` }));
    const name = OverviewScreen.choice($("tally-key"), "by", options);
    const facet = facets.find((candidate) => candidate.name === name) ?? facets[0];
    const tallies = [...tallyBy(rows, facet.of)].sort(([a], [b]) => Number(!a) - Number(!b) || inNaturalOrder(a, b));
    $("tally-title").textContent = facet.title;
    renderIfChanged($("tally-rows"), [tallies, location.hash], () =>
      tallies.map(([value, tally]) => OutcomesBy.line(facet, value, tally)),
    );
  },

  /**
   * @param {Facet} facet
   * @param {string} value
   * @param {Tally} tally
   */
  line(facet, value, tally) {
    const rate = rateOf(tally);
    const counts = Object.entries(tally).map(([result, count]) =>
      make(`td.count.${count ? result : ""}`, {}, `${count}`),
    );
    const [interval, point] = [make("span.interval"), make("span.point")];
    if (rate) {
      Object.assign(interval.style, { left: percent(rate.low), right: percent(1 - rate.high) });
      point.style.left = percent(rate.rate);
    }
    return make(
      "tr",
      {},
      make("td", {}, make("a", { href: Address.with({ [facet.name]: value }), title: value }, value || "(none)")),
      ...counts,
      make("td.rate", {}, rate ? `${percent(rate.rate)} (${percent(rate.low)} to ${percent(rate.high)})` : "–"),
      make("td", {}, rate && make("div.scale", {}, interval, point)),
    );
  },
};
