// The labels of the open episode: their keys, their fields and the list of segments.
"use strict";

/** @type {Key[]} */
const LABEL_KEYS = [
  { keys: ["y"], does: "Success, then the next episode", run: () => Labelling.thenNext("success") },
  { keys: ["n"], does: "Failure, then the next episode", run: () => Labelling.thenNext("failure") },
  { keys: ["d"], does: "Discard, then the next episode", run: () => Labelling.thenNext("discarded") },
  { keys: ["c"], does: "Clear the outcome", run: () => Labelling.set({ outcome: null }) },
  { keys: [..."12345"], does: "Quality", run: (event) => Labelling.set({ quality: Number(event.key) }) },
  { keys: ["t"], does: "Edit the task", run: () => $("task").select() },
  { keys: ["e"], does: "Edit the note", run: () => $("note").select() },
  { keys: ["a"], does: "Trim the still start and end", run: () => Labelling.send({ op: "auto_trim" }) },
  { keys: ["x"], does: "Keep all: remove the trim", run: () => Labelling.set({ trim: null }) },
];

/** @type {Key[]} */
const CURSOR_KEYS = [
  { keys: ["["], does: "Trim the start to the cursor", writes: true, run: () => Labelling.trimAtCursor("start_s") },
  { keys: ["]"], does: "Trim the end to the cursor", writes: true, run: () => Labelling.trimAtCursor("end_s") },
  { keys: ["m"], does: "Begin or end a subtask", writes: true, run: () => Labelling.markAtCursor("subtask") },
  {
    keys: ["i"],
    does: "Begin or end an intervention",
    writes: true,
    run: () => Labelling.markAtCursor("intervention"),
  },
];

/**
 * For a button that takes something away, after which the next of its kind lies under the pointer.
 * @type {(act: () => unknown) => (event: MouseEvent) => unknown}
 */
const oncePerDoubleClick = (act) => (event) => event.detail < 2 && act();

/** A segment's line. A change to it is made when its turn comes, from the segment as the change before has left it. */
class SegmentLine {
  /**
   * @param {Row} row
   * @param {Segment} segment
   */
  constructor(row, segment) {
    const { kind, start_s, end_s } = segment;
    this.segment = segment;
    this.name = new Field(make("input", { placeholder: kind, ariaLabel: kind }), (text) =>
      Changes.send(row, () => ({ op: "segment", remove: this.segment, add: { ...this.segment, text } })),
    );
    const remove = oncePerDoubleClick(() => Changes.send(row, () => ({ op: "segment", remove: this.segment })));
    this.element = make(
      "div",
      { className: `line ${kind}` },
      make("button.when", { onclick: () => Player.seek(start_s) }, `${start_s.toFixed(1)}–${end_s.toFixed(1)} s`),
      this.name.input,
      make("button.writes", { ariaLabel: `Remove this ${kind}`, onclick: remove }, "×"),
    );
  }

  /** @param {Segment} segment of the same kind and times */
  show(segment) {
    this.segment = segment;
    this.name.show(segment.text);
  }
}

/** @type {(name: "task" | "note" | "quality") => Field} */
const labelField = (name) =>
  new Field($(name), (text) => {
    const isNumber = name === "quality" && Number.isFinite(Number(text)) && String(Number(text)) === text;
    return Labelling.set({ [name]: isNumber ? Number(text) : text || null });
  });

const Labelling = {
  /** @type {Map<string, number>} for each kind of segment that a key has begun, when */
  begun: new Map(),
  fields: { task: labelField("task"), note: labelField("note"), quality: labelField("quality") },
  /** @type {SegmentLine[]} */
  lines: [],

  /** @type {(change: object) => Promise<boolean>} */
  send: async (change) => EpisodeScreen.row !== null && Changes.send(EpisodeScreen.row, change),
  /** @type {(labels: object) => Promise<boolean>} */
  set: (labels) => Labelling.send({ op: "set", labels }),

  /** @param {"success" | "failure" | "discarded"} fate */
  async thenNext(fate) {
    const name = EpisodeScreen.name ?? "";
    const saved = fate === "discarded" ? Labelling.send({ op: "discard" }) : Labelling.set({ outcome: fate });
    const next = Filters.neighbour(name, 1);
    if (next || fate === "discarded") EpisodeScreen.go(next);
    const more = next ? "" : " That was the last episode in this filter.";
    if (await saved) toast(`${shortName(name)}: ${fate}. U undoes it.${more}`, fate);
  },

  /**
   * @param {string} kind a trim, or a kind of segment
   * @param {number[]} span
   */
  async setSpan(kind, [start_s, end_s]) {
    const { row } = EpisodeScreen;
    if (kind === "trim" || !row) return Labelling.set({ trim: [start_s, end_s] });
    const text = kind === "subtask" ? `subtask ${row.segments.filter((other) => other.kind === kind).length + 1}` : "";
    const saved = await Labelling.send({ op: "segment", add: { kind, start_s, end_s, text } });
    if (!saved || !text || EpisodeScreen.row?.id !== row.id) return;
    Labelling.lines.find(({ segment }) => segment.text === text && segment.start_s === start_s)?.name.input.select();
    toast("Type the subtask's name, then press Enter.");
  },

  /**
   * The server keeps the other end as it has it, which this page may not have heard of yet.
   * @param {"start_s" | "end_s"} end
   */
  trimAtCursor(end) {
    Labelling.send({ op: "trim_end", [end]: Player.time });
  },

  /** @param {string} kind */
  markAtCursor(kind) {
    const [begun, { time }] = [Labelling.begun.get(kind), Player];
    if (!Labelling.begun.delete(kind)) Labelling.begun.set(kind, time);
    const open = [...Labelling.begun.values()].at(-1);
    Timeline.dragged = open === undefined ? null : [open, open];
    Timeline.showMarks();
    if (begun === undefined) toast(`The ${kind} begins here. Press the key again at its end.`);
    else if (begun !== time) Labelling.setSpan(kind, [Math.min(begun, time), Math.max(begun, time)]);
  },

  /** @param {Row} row */
  show(row) {
    $("labels").disabled = Library.listing?.read_only ?? true;
    for (const button of buttonsIn($("outcomes"))) button.ariaPressed = String(button.value === (row.outcome ?? ""));
    for (const name of /** @type {const} */ (["task", "note", "quality"]))
      Labelling.fields[name].show(`${row[name] ?? ""}`);
    const metadata = Object.entries(row.conditions).filter(([key]) => key !== "quality");
    $("metadata").replaceChildren(...metadata.map((pair) => badge("", pair.join(" "))));
    $("trim-text").textContent = row.trim ? `Keeps ${row.trim.map((s) => s.toFixed(2)).join("–")} s` : "Not trimmed";
    $("trim-clear").disabled = !row.trim;
    Labelling.showSegments(row);
  },

  /**
   * A new name keeps its line, so that a click on × that has just ended the edit still lands.
   * @param {Row} row
   */
  showSegments(row) {
    const spans = row.segments.map(({ kind, start_s, end_s }) => [kind, start_s, end_s]);
    const isTyping = Labelling.lines.some(({ name }) => name.isBeingEdited);
    if (isTyping && renderedFrom.get($("segments")) !== JSON.stringify([row.id, spans])) return;
    renderIfChanged($("segments"), [row.id, spans], () => {
      Labelling.lines = row.segments.map((segment) => new SegmentLine(row, segment));
      return Labelling.lines.map(({ element }) => element);
    });
    for (const [index, line] of Labelling.lines.entries()) line.show(row.segments[index]);
  },

  leave() {
    Labelling.begun.clear();
    for (const field of Object.values(Labelling.fields)) {
      field.commit(); // a last try for text that could not be saved
      field.forget();
    }
  },
};

for (const button of buttonsIn($("outcomes"))) button.onclick = () => Labelling.set({ outcome: button.value || null });
$("trim-auto").onclick = () => Labelling.send({ op: "auto_trim" });
$("trim-clear").onclick = () => Labelling.set({ trim: null });
$("undo").onclick = () => Changes.step("undo");
$("redo").onclick = () => Changes.step("redo");
$("discard").onclick = oncePerDoubleClick(() => Labelling.thenNext("discarded"));
