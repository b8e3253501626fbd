// Shows the command that exports the episodes in the list, and what it leaves out.
"use strict";

/** @param {Listing} listing */
function showExport(listing) {
  const { formats, row_formats, questions, warnings } = listing;
  renderIfChanged($("format"), formats, () => formats.map((name) => make("option", {}, name)));
  const { command, rows, stops, unreadable } = exportOf(listing, Address.read(), $("format").value);
  $("export").hidden = !rows.length && !stops.size;
  const unfit = rows.filter((row) => row.verdict === "unfit").length;
  const unchecked = rows.filter((row) => !row.verdict).length;
  const isAsked = questions.length > 0 && row_formats.includes($("format").value);
  const when = listing.robot_problem ? "the robot file is mended" : isAsked && "the questions are answered";
  $("export-note").textContent = [
    `${counted(rows.length, "episode")} into the folder “dataset”${when ? `, once ${when}` : ""}`,
    unfit && `${unfit} unfit among them`,
    unchecked && `${unchecked} not checked yet`,
    stops.size && `without ${stops.size} at which it would stop`,
    unreadable && `without ${unreadable} that cannot be read`,
  ]
    .filter(Boolean)
    .join(" · ");
  const reasons = [...new Set(stops.values())].map((why) => {
    const [first, ...others] = [...stops.keys()].filter((row) => stops.get(row) === why);
    return `${shortName(first.name)}${others.length ? ` and ${others.length} more` : ""}: ${why.replace(/\.$/, "")}.`;
  });
  showText($("export-stops"), listing.robot_problem ? null : reasons.join(" "));
  $("set-warnings").textContent = warnings.map((text) => `In the whole set, ${text}.`).join(" ");
  showText($("command"), rows.length ? command : "No listed episode can be exported in this format.");
  $("copy").disabled = !rows.length;
}

$("format").onchange = () => showScreen();
$("copy").onclick = () => {
  getSelection()?.selectAllChildren($("command"));
  // navigator.clipboard exists only on loopback and HTTPS, so a tablet would lack it.
  toast(document.execCommand("copy") ? "Copied the command." : "The command is selected; copy it.");
};
