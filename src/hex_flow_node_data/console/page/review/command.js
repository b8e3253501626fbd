// The command that exports exactly the episodes in the list.
"use strict";

const LABEL_NAMES = ["task", "outcome", "note", "metadata", "trim", "segments"];

/**
 * One word of a POSIX shell.
 * @param {string} text
 */
const shellWord = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

const ExportCommand = {
  /**
   * The flags that select what this filter does; null if none can.
   * @param {Filter} filter
   * @param {Listing} listing
   */
  flagsOf({ name, facet, comparison, wanted }, listing) {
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
  },

  /**
   * @param {Row[]} rows
   * @param {Listing} listing
   */
  words(rows, listing) {
    const flags = Filters.active().map((filter) => ExportCommand.flagsOf(filter, listing));
    const byFlags = listing.sources_are_exact && flags.every(Boolean) && !Address.get("search");
    const paths = byFlags ? listing.sources : rows.map((row) => row.path);
    const selecting = byFlags ? flags.flatMap((words) => words ?? []) : [];
    return ["hex-flow-data", "export", ...paths, "dataset", "--format", $("format").value, ...selecting];
  },

  /**
   * @param {Row[]} listed
   * @param {Listing} listing
   */
  show(listed, listing) {
    const rows = listed.filter((row) => !row.error);
    $("export").hidden = !rows.length;
    const { formats } = listing;
    renderIfChanged($("format"), formats, () => formats.map((name) => make("option", {}, name)));
    const unfit = rows.filter((row) => row.verdict === "unfit").length;
    $("export-note").textContent = [
      `${counted(rows.length, "episode")} into the folder “dataset”`,
      unfit && `${unfit} unfit among them`,
      rows.length < listed.length && `without ${listed.length - rows.length} that cannot be read`,
    ]
      .filter(Boolean)
      .join(" · ");
    $("set-warnings").textContent = listing.warnings.map((text) => `In the whole set, ${text}.`).join(" ");
    showText($("command"), ExportCommand.words(rows, listing).map(shellWord).join(" "));
  },
};

$("format").onchange = () => showScreen();
$("copy").onclick = () => {
  getSelection()?.selectAllChildren($("command"));
  // navigator.clipboard exists only on loopback and HTTPS, so a tablet would lack it.
  toast(document.execCommand("copy") ? "Copied the command." : "The command is selected; copy it.");
};
