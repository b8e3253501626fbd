// The day's settings. The recorder holds the task, so that it is the same wherever a take is started. The others
// belong to this browser, and every tab of it follows them.
"use strict";

const BROWSER_SETTINGS = /** @type {const} */ (["subtasks", "target", "reset-s", "sound"]);
const TYPING_PAUSE_MS = 400;

const Session = {
  task: new Field($("next-task"), (text) => sendTask(text)),
  /** @type {Status | null} the last that was heard */
  status: null,
  /** @type {string | null} the task that this recorder had when it was first heard */
  firstTask: null,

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
    if (before?.id !== status.id) {
      // A recorder that was started again in the same way has forgotten the task.
      const hasForgotten = !status.next_task || status.next_task === Session.firstTask;
      if (before?.next_task && before.next_task !== status.next_task) {
        if (hasForgotten) sendTask(before.next_task);
        else toast(`The recorder was started again, and the task is now: ${status.next_task}`, "error");
      }
      Session.firstTask = status.next_task;
    }
    Session.task.show(status.next_task ?? "");
  },
};

/** @type {(task: string) => Promise<boolean>} */
const sendTask = (task) => Recorder.turns.take(async () => (await Recorder.send({ op: "task", task })) !== null);
