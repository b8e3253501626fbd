// The command that exports exactly the episodes in the list.
"use strict";

const LABEL_NAMES = ["task", "outcome", "note", "metadata", "trim", "segments"];

/** One word of a POSIX shell. */
const shellWord = (text) => (/^[\w@%+=:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

const ExportCommand = {
  /** The flags that select what this filter does; null if none can. */
  flagsOf(facet) {
    const { name, key, wanted } = facet;
    if (name === "outcome") return ["--outcome", wanted];
    if (name === "verdict") return wanted === USABLE && Library.listing.only_ok_agrees ? ["--only-ok"] : null;
    if (!wanted || wanted !== wanted.trim()) return null;
    // `export` takes 1 and 1.0 as equal, and true and True, where a filter here does not.
    const alike = (other) =>
      other.toLowerCase() === wanted.toLowerCase() || (other !== "" && Number(other) === Number(wanted));
    if (Library.rows.map(facet.of).some((other) => other !== wanted && alike(other))) return null;
    if (name === "task") return ["--task", wanted];
    // `--where` reads comparisons, spells lists its own way, and gives a label's name to the label.
    const isPlain = /^[\p{L}\p{N}_.-]+$/u.test(key) && !/[<>=![{]/.test(wanted) && !LABEL_NAMES.includes(key);
    return isPlain ? ["--where", `${key}=${wanted}`] : null;
  },

  words(rows, format) {
    const flags = Filters.active().map(ExportCommand.flagsOf);
    const { sources, sources_are_exact: exact } = Library.listing;
    const byFlags = exact && flags.every(Boolean) && !Filters.searchWords().length;
    const paths = byFlags ? sources : rows.map((row) => row.path);
    return ["hex-flow-data", "export", ...paths, "dataset", "--format", format, ...(byFlags ? flags.flat() : [])];
  },

  show(listed) {
    const rows = listed.filter((row) => !row.error);
    $("export").hidden = !rows.length;
    const { formats } = Library.listing;
    renderIfChanged($("format"), formats, () => formats.map((name) => make("option", {}, name)));
    const unfit = rows.filter((row) => row.verdict === "unfit").length;
    $("export-note").textContent = [
      `${counted(rows.length, "episode")} into the folder “dataset”`,
      unfit && `${unfit} unfit among them`,
      rows.length < listed.length && `without ${listed.length - rows.length} that cannot be read`,
    ]
      .filter(Boolean)
      .join(" · ");
    $("set-warnings").textContent = Library.listing.warnings.map((text) => `In the whole set, ${text}.`).join(" ");
    const command = ExportCommand.words(rows, $("format").value).map(shellWord).join(" ");
    renderIfChanged($("command"), command, () => [command]);
  },
};

$("format").onchange = () => showScreen();
$("copy").onclick = () => {
  getSelection().selectAllChildren($("command"));
  // navigator.clipboard exists only on loopback and HTTPS, so a tablet would lack it.
  toast(document.execCommand("copy") ? "Copied the command." : "The command is selected; copy it.");
};
