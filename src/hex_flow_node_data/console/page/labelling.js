// Changes to an episode's labels. Each is sent alone, so that it cannot overwrite what another person has changed.
"use strict";

const TEXT_FIELDS = ["task", "note", "quality"];

const Labelling = {
  done: [], // this page's own changes, newest last, for undoing
  begun: null, // the segment that a key has begun: its kind and its start

  keys: [
    {
      keys: ["y"],
      does: "Success, then the next episode",
      run: () => Labelling.thenNext({ op: "set", labels: { outcome: "success" } }),
    },
    {
      keys: ["n"],
      does: "Failure, then the next episode",
      run: () => Labelling.thenNext({ op: "set", labels: { outcome: "failure" } }),
    },
    { keys: ["d"], does: "Discard, then the next episode", run: () => Labelling.discard() },
    { keys: ["c"], does: "Clear the outcome", run: () => Labelling.set({ outcome: null }) },
    { keys: [..."12345"], does: "Quality", run: (event) => Labelling.set({ quality: Number(event.key) }) },
    { keys: ["t"], does: "Edit the task", run: () => $("task").select() },
    { keys: ["e"], does: "Edit the note", run: () => $("note").select() },
    { keys: ["a"], does: "Trim the still start and end", run: () => Labelling.send({ op: "auto_trim" }) },
    { keys: ["x"], does: "Keep all: remove the trim", run: () => Labelling.set({ trim: null }) },
  ]
    .map((key) => ({ ...key, writes: true, when: () => EpisodeScreen.row }))
    .concat({ keys: ["u"], does: "Undo the last change", writes: true, run: () => Labelling.undo() }),

  keysAtCursor: [
    { keys: ["["], does: "Trim the start to the cursor", run: () => Labelling.trimAtCursor(0) },
    { keys: ["]"], does: "Trim the end to the cursor", run: () => Labelling.trimAtCursor(1) },
    { keys: ["m"], does: "Begin or end a subtask", run: () => Labelling.markAtCursor("subtask") },
    { keys: ["i"], does: "Begin or end an intervention", run: () => Labelling.markAtCursor("intervention") },
  ].map((key) => ({ ...key, writes: true })),

  /** Resolves to whether the change was saved. */
  send: (change, row = EpisodeScreen.row) =>
    Library.inTurn(() => Labelling.post(row, change)).catch((error) => {
      toast(`${shortName(row.name)} was not changed: ${error.message}`, "error");
      return false;
    }),

  async post(row, change) {
    const { undo, listing } = await request(episodeUrl("change", row), change);
    if (undo && !["undo", "restore"].includes(change.op)) Labelling.done.push({ row, undo });
    Library.take(listing);
    return true;
  },

  set: (labels, row) => Labelling.send({ op: "set", labels }, row),

  async thenNext(change) {
    const row = EpisodeScreen.row;
    const saved = Labelling.send(change);
    const next = Filters.neighbour(row.name, 1);
    if (next || change.op === "discard") EpisodeScreen.go(next);
    if (!(await saved)) return;
    const what = change.labels?.outcome ?? "discarded";
    toast(
      `${shortName(row.name)}: ${what}. U undoes it.${next ? "" : " That was the last episode in this filter."}`,
      what,
    );
  },

  discard: () => Labelling.thenNext({ op: "discard" }),

  /** This page's last change, wherever it was made; with none left, the last change that the open episode keeps. */
  async undo() {
    await Library.queue;
    const { row, undo } = Labelling.done.pop() ?? { row: EpisodeScreen.row, undo: { op: "undo" } };
    if (!row) return toast("There is nothing to undo.");
    if (!(await Labelling.send(undo, row))) return;
    toast(`Undid the last change to ${shortName(row.name)}.`);
    if (EpisodeScreen.name && EpisodeScreen.name !== row.name) EpisodeScreen.go(row);
  },

  async setSpan(kind, [start_s, end_s]) {
    if (kind === "trim") return Labelling.set({ trim: [start_s, end_s] });
    const row = EpisodeScreen.row;
    const text = kind === "subtask" ? `subtask ${row.segments.filter((other) => other.kind === kind).length + 1}` : "";
    const saved = await Labelling.send({ op: "segment", add: { kind, start_s, end_s, text } });
    if (!saved || !text || EpisodeScreen.id !== row.id) return;
    [...$("segments").querySelectorAll("input")].findLast((input) => input.value === text)?.select();
  },

  /** The server keeps the other end as it has it, which this page may not have heard of yet. */
  trimAtCursor: (end) => Labelling.send({ op: "trim_end", [end ? "end_s" : "start_s"]: Player.time }),

  markAtCursor(kind) {
    const begun = Labelling.begun?.kind === kind && Labelling.begun;
    Labelling.begun = begun ? null : { kind, time: Player.time };
    Timeline.dragged = begun ? null : [Player.time, Player.time];
    Timeline.showMarks();
    if (!begun) toast(`The ${kind} begins here. Press the key again at its end.`);
    else if (begun.time !== Player.time)
      Labelling.setSpan(
        kind,
        [begun.time, Player.time].sort((a, b) => a - b),
      );
  },

  show(row) {
    $("labels").disabled = Library.listing.read_only;
    for (const button of $("outcomes").children) button.ariaPressed = button.value === (row.outcome ?? "");
    for (const name of TEXT_FIELDS) if (document.activeElement !== $(name)) $(name).value = row[name] ?? "";
    const metadata = Object.entries(row.conditions).filter(([key]) => key !== "quality");
    $("metadata").replaceChildren(...metadata.map((pair) => badge("", pair.join(" "))));
    $("trim-text").textContent = row.trim
      ? `Keeps ${row.trim[0].toFixed(2)}–${row.trim[1].toFixed(2)} s`
      : "Not trimmed";
    $("trim-clear").disabled = !row.trim;
    const isTyping = document.activeElement.matches("#segments input");
    if (!isTyping)
      renderIfChanged($("segments"), [row.id, row.segments], () =>
        row.segments.map((item) => Labelling.segmentLine(row, item)),
      );
  },

  segmentLine(row, segment) {
    const { kind, start_s, end_s, text } = segment;
    const rename = (event) =>
      Labelling.send({ op: "segment", remove: segment, add: { ...segment, text: event.target.value } }, row);
    const remove = () => Labelling.send({ op: "segment", remove: segment }, row);
    return make(
      "div",
      { className: `line ${kind}` },
      make(
        "button.when",
        { onclick: () => Player.playback && Player.seek(start_s) },
        `${start_s.toFixed(1)}–${end_s.toFixed(1)} s`,
      ),
      make("input", { value: text ?? "", placeholder: kind, ariaLabel: kind, onchange: rename }),
      make("button.writes", { ariaLabel: `Remove this ${kind}`, onclick: remove }, "×"),
    );
  },
};

for (const button of $("outcomes").children) button.onclick = () => Labelling.set({ outcome: button.value || null });
for (const name of TEXT_FIELDS) {
  $(name).onchange = () => {
    const text = $(name).value.trim();
    const isNumber = name === "quality" && Number.isFinite(Number(text)) && String(Number(text)) === text;
    Labelling.set({ [name]: isNumber ? Number(text) : text || null });
  };
}
$("trim-auto").onclick = () => Labelling.send({ op: "auto_trim" });
$("trim-clear").onclick = () => Labelling.set({ trim: null });
$("undo").onclick = Labelling.undo;
$("discard").onclick = Labelling.discard;
