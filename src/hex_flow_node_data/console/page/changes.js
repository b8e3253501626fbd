// Sends changes to episodes, and undoes and redoes them. Each is sent alone, so that it cannot overwrite what another
// person has changed.
"use strict";

/**
 * @typedef {{id: string, name: string}} Subject an episode, which may have left the list
 * @typedef {{subject: Subject, request: object}} Reversal
 * @typedef {"undo" | "redo"} Direction
 */

const Changes = {
  /** @type {Record<Direction, Reversal[]>} the next comes last; this tab keeps them over a reload */
  stacks: JSON.parse((!REPORT && sessionStorage.getItem("changes")) || '{"undo": [], "redo": []}'),
  /** @type {Set<string>} the episodes in which somebody else's change has come before an undo of ours */
  contested: new Set(),

  /**
   * Resolves to whether the change was saved. A function makes it when its turn comes.
   * @param {Subject} subject
   * @param {object | (() => object)} change
   * @returns {Promise<boolean>}
   */
  send: ({ id, name }, change) =>
    Library.turns.take(async () => {
      try {
        const answer = await request(episodeUrl("change", { id }), change instanceof Function ? change() : change);
        Changes.note({ id, name }, answer.reverse);
        Library.take(answer.listing);
        return true;
      } catch (error) {
        toast(`${shortName(name)} was not changed: ${messageOf(error)}`, "error");
        return false;
      }
    }),

  /**
   * @param {Subject} subject
   * @param {object | null} undo
   */
  note(subject, undo) {
    if (!undo) return;
    Changes.stacks = { undo: [...Changes.stacks.undo, { subject, request: undo }], redo: [] };
    Changes.store();
  },

  store() {
    sessionStorage.setItem("changes", JSON.stringify(Changes.stacks));
  },

  /**
   * This tab's next change, wherever it was made. The Record screen shows only the last take, and reaches no other.
   * @param {Direction} direction
   */
  next(direction) {
    const next = Changes.stacks[direction].at(-1);
    return currentScreen !== RecordScreen || next?.subject.name === Recorder.news?.last?.name ? next : undefined;
  },

  /**
   * Once this tab has no change left, those that the open episode keeps follow, unless they are somebody else's.
   * @param {Direction} direction
   */
  async step(direction) {
    const open = EpisodeScreen.row && { id: EpisodeScreen.row.id, name: EpisodeScreen.row.name };
    await Recorder.turns.done;
    await Library.turns.take(async () => {
      const stack = Changes.stacks[direction];
      if (!Changes.next(direction) && open && Changes.contested.has(open.name))
        return toast(`Someone else has changed ${shortName(open.name)} since, so it stays as it is.`, "error");
      const next = Changes.next(direction) ?? (open && { subject: open, request: { op: direction } });
      if (!next) return toast(`There is nothing to ${direction}${stack.length ? " in the last take" : ""}.`);
      const { subject } = next;
      try {
        const { reverse, listing } = await request(episodeUrl("change", subject), next.request);
        stack.pop();
        Changes.stacks[direction === "undo" ? "redo" : "undo"].push({ subject, request: reverse });
        toast(`${direction === "undo" ? "Undid" : "Redid"} a change to ${shortName(subject.name)}.`);
        Library.take(listing);
        const row = Library.find(subject.name);
        if (row && EpisodeScreen.name && EpisodeScreen.name !== row.name) EpisodeScreen.go(row);
      } catch (error) {
        // After any other error it stays, for another try.
        if (error instanceof ConflictError && stack.pop()) Changes.contested.add(subject.name);
        toast(`${shortName(subject.name)} was not changed: ${messageOf(error)}`, "error");
      }
      Changes.store();
    });
  },
};

/** @type {Key[]} */
const UNDO_KEYS = [
  { keys: ["u"], does: "Undo the last change", writes: true, run: () => Changes.step("undo") },
  { keys: ["r"], does: "Redo it", writes: true, run: () => Changes.step("redo") },
];
