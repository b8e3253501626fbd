// The screen of one episode: its verdict, its findings, and the keys that drive player and labels.
"use strict";

/** @type {Key[]} */
const PLAYER_KEYS = [
  { keys: [" "], does: "Play or pause", run: Player.toggle },
  { keys: ["ArrowLeft"], does: "A frame back; with Shift a second", repeats: true, run: (event) => arrow(event, -1) },
  { keys: ["ArrowRight"], does: "A frame on; with Shift a second", repeats: true, run: (event) => arrow(event, 1) },
  { keys: ["Home"], does: "To the start", run: () => Player.step(-Infinity) },
  { keys: ["End"], does: "To the end", run: () => Player.step(Infinity) },
  { keys: ["+", "="], does: "Zoom in", run: () => Player.zoom(2) },
  { keys: ["-"], does: "Zoom out", run: () => Player.zoom(0.5) },
  { keys: ["0"], does: "Show the whole episode", run: () => $("zoom-all").click() },
  { keys: ["f"], does: "Next finding", run: () => EpisodeScreen.chooseNext() },
];

/**
 * @param {KeyboardEvent} event
 * @param {1 | -1} direction
 */
function arrow(event, direction) {
  if (event.shiftKey) Player.seek(Player.snap(Player.time + direction));
  else Player.step(direction);
}

/** @type {Key[]} */
const EPISODE_KEYS = [
  { keys: ["j"], does: "Next episode in the filter", run: () => EpisodeScreen.move(1) },
  { keys: ["k"], does: "Previous episode", run: () => EpisodeScreen.move(-1) },
  { keys: ["Escape"], does: "Back to the list or the overview", run: () => EpisodeScreen.go(null) },
  ...[...PLAYER_KEYS, ...CURSOR_KEYS].map((key) => ({ ...key, when: () => Player.playback !== null })),
  ...LABEL_KEYS.map((key) => ({ ...key, writes: true, when: () => EpisodeScreen.row !== null })),
  ...UNDO_KEYS,
];

const EpisodeScreen = {
  element: $("episode"),
  /** @type {string | null} in the address, whether or not there is such an episode */
  name: null,
  /** @type {Row | null} */
  row: null,
  /** @type {FindingJson[]} the verdict's incidents, gravest first */
  findings: [],
  /** @type {string | null} */
  robot: null,
  chosen: -1, // the finding that was clicked

  keys: EPISODE_KEYS,

  /** @type {(row: Row | null | undefined) => AddressChanges} */
  addressOf: (row) => ({ episode: row?.name ?? null, t: null, view: null }),
  /** @type {(row: Row | null | undefined) => void} */
  go: (row) => Address.go(EpisodeScreen.addressOf(row)),

  /** @param {1 | -1} direction */
  move(direction) {
    const row = Filters.neighbour(EpisodeScreen.name, direction);
    if (row) EpisodeScreen.go(row);
    else toast(`That was the ${direction > 0 ? "last" : "first"} episode in this filter.`);
  },

  show() {
    const name = Address.get("episode") ?? "";
    const row = Library.find(name) ?? null;
    const isNew = name !== EpisodeScreen.name || row?.id !== EpisodeScreen.row?.id;
    if (isNew) EpisodeScreen.leave();
    [EpisodeScreen.name, EpisodeScreen.row] = [name, row];
    ListScreen.lastOpened = name;
    EpisodeScreen.showHead(name, row);
    $("side").hidden = $("verdict").hidden = !row;
    if (!row) return EpisodeScreen.showInstead("No such episode", "It may have been discarded, moved or renamed.");
    $("verdict").className = row.verdict ?? "";
    $("verdict").replaceChildren(verdictBadge(row), row.reason || "The check is still running.");
    Labelling.show(row);
    Timeline.showMarks();
    // The plots follow the robot's parts, so they are read again once a check has found those changed.
    const hasNewRobot = Boolean(row.robot && EpisodeScreen.robot && row.robot !== EpisodeScreen.robot);
    EpisodeScreen.robot = row.robot ?? EpisodeScreen.robot;
    if (hasNewRobot) Player.close();
    if (isNew || hasNewRobot) EpisodeScreen.load(row);
    EpisodeScreen.loadFindings(row);
  },

  leave() {
    if ($("episode").contains(document.activeElement)) releaseFocus();
    Labelling.leave();
    Player.close();
    Object.assign(EpisodeScreen, { name: null, row: null, robot: null, findings: [], chosen: -1 });
    Timeline.highlight = Timeline.dragged = null;
  },

  /**
   * @param {string} name
   * @param {Row | null} row
   */
  showHead(name, row) {
    const rows = Filters.rows();
    const position = row ? rows.indexOf(row) + 1 : 0;
    $("episode-name").textContent = shortName(name);
    $("back").textContent = tabInAddress() === "overview" ? "‹ Overview" : "‹ List";
    $("back").href = Address.with(EpisodeScreen.addressOf(null));
    $("position").textContent = position ? `${position} of ${rows.length}` : "not in the filter";
    $("previous").disabled = !Filters.neighbour(name, -1);
    $("next").disabled = !Filters.neighbour(name, 1);
  },

  /**
   * Words in place of the player; with none, the player.
   * @param {string} title
   */
  showInstead(title, text = "") {
    $("no-player").replaceChildren(...notice(title, text));
    $("no-player").hidden = !title;
    $("player").hidden = Boolean(title);
  },

  /** @param {Row} row */
  async load(row) {
    if (row.error) return EpisodeScreen.showInstead("This episode cannot be read", row.error);
    EpisodeScreen.showInstead("Reading the episode…");
    const playback = await Source.playback(row).catch((error) => ({ error: messageOf(error) }));
    if (EpisodeScreen.row?.id !== row.id || Player.playback) return; // another has been opened since
    if ("error" in playback) return EpisodeScreen.showInstead("This episode cannot be played", playback.error);
    EpisodeScreen.showInstead("");
    Player.open(row, playback);
    EpisodeScreen.showFindings();
  },

  /** @param {Row} row */
  async loadFindings(row) {
    EpisodeScreen.showFindings();
    const findings = await Source.findings(row).catch(() => null); // the listing's own request reports a lost server
    if (!findings || EpisodeScreen.row?.id !== row.id) return;
    EpisodeScreen.findings = findings;
    EpisodeScreen.showFindings();
    Timeline.showMarks();
  },

  /** @type {(finding: FindingJson) => number[]} */
  spanOf: ({ at_s, end_s }) =>
    [at_s, end_s ?? at_s].map((seconds) => Math.max(Player.fromCommonClock(seconds ?? 0), 0)),

  showFindings() {
    const { findings, chosen, row } = EpisodeScreen;
    const items = findings.map((finding) => {
      const { topics } = finding;
      const when =
        Player.playback && finding.at_s !== null ? ` at ${EpisodeScreen.spanOf(finding)[0].toFixed(2)} s` : "";
      const subject = topics.length > 2 ? counted(topics.length, "topic") : topics.join(", ");
      const title = `${finding.severity}: ${finding.kind.replaceAll("_", " ")}${when}`;
      return { severity: finding.severity, title, text: [subject, finding.detail].filter(Boolean).join(": "), topics };
    });
    /** @type {(item: (typeof items)[number], index: number) => HTMLElement} */
    const button = ({ severity, title, text, topics }, index) => {
      const properties = {
        title: topics.join(", "),
        ariaPressed: String(index === chosen),
        onclick: () => EpisodeScreen.choose(index),
      };
      return make(`button.finding.${severity}`, properties, make("strong", {}, title), text);
    };
    renderIfChanged($("findings"), [items, chosen, row?.verdict], () =>
      items.length ? items.map(button) : [make("p.muted", {}, row?.verdict ? "Nothing was found." : "Checking…")],
    );
  },

  chooseNext() {
    EpisodeScreen.choose((EpisodeScreen.chosen + 1) % EpisodeScreen.findings.length);
  },

  /**
   * Puts the cursor on a finding, marks its stretch everywhere, and brings its topic's plot into sight.
   * @param {number} index
   */
  choose(index) {
    const finding = EpisodeScreen.findings[index];
    if (!finding || !Player.playback) return;
    EpisodeScreen.chosen = index;
    Timeline.highlight = finding.at_s === null ? [0, Player.duration] : EpisodeScreen.spanOf(finding);
    if (finding.at_s !== null) Player.seek(Timeline.highlight[0]);
    Timeline.showMarks();
    Plots.reveal(finding.topics);
    EpisodeScreen.showFindings();
  },
};

$("previous").onclick = () => EpisodeScreen.move(-1);
$("next").onclick = () => EpisodeScreen.move(1);
