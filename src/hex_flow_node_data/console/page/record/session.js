// The day's settings. The recorder holds the task, so that it is the same wherever a take is started. The others
// belong to this browser, and every tab of it follows them.
"use strict";

const BROWSER_SETTINGS = /** @type {const} */ (["subtasks", "target", "reset-s", "sound"]);
const TYPING_PAUSE_MS = 400;

const Session = {
  task: new Field($("next-task"), (text) => sendTask(text)),
  /** @type {Status | null} the last that was heard */
  status: null,

  subtasks: () =>
    $("subtasks")
      .value.split(/[,，、]/)
      .flatMap((text) => text.trim() || []),

  listen() {
    const load = () => {
      for (const id of BROWSER_SETTINGS) $(id).value = localStorage.getItem(id) ?? $(id).value;
    };
    load();
    addEventListener("storage", load);
    for (const id of BROWSER_SETTINGS) {
      $(id).oninput = () => {
        localStorage.setItem(id, $(id).value);
        RecordScreen.show();
      };
    }
    // A take may be started from elsewhere while the cursor is still in the field.
    let pause = 0;
    $("next-task").oninput = () => {
      clearTimeout(pause);
      pause = setTimeout(() => Session.task.commit(), TYPING_PAUSE_MS);
    };
  },

  /** @param {Status | null} status */
  hear(status) {
    $("next-task").readOnly = !status;
    if (!status) return;
    const before = Session.status;
    Session.status = status;
    // A recorder that was started again has forgotten the task.
    if (before?.next_task && before.id !== status.id && !status.next_task) sendTask(before.next_task);
    Session.task.show(status.next_task ?? "");
  },
};

/** @type {(task: string) => Promise<boolean>} */
const sendTask = (task) => Recorder.turns.take(async () => (await Recorder.send({ op: "task", task })) !== null);
