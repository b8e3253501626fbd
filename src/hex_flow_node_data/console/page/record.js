// The Record screen, for an operator who is some way off and has no hand free.
"use strict";

const SESSION_FIELDS = ["next-task", "subtasks", "target", "reset-s", "sound"];
const LOW_DISK_MINUTES = 5;

const minutesAndSeconds = (seconds) =>
  `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

const RecordScreen = {
  element: $("record"),
  figures: new Map(), // camera → its element
  troubles: [],
  wasResetting: false,

  keys: [
    { keys: [" ", "s", "PageDown"], does: "Start or stop a take", button: "take-toggle" },
    { keys: ["y"], does: "Success: end the take so, or label the last one", button: "take-success" },
    { keys: ["n"], does: "Failure: end the take so, or label the last one", button: "take-failure" },
    { keys: ["d"], does: "Discard the take, or the last one", button: "take-discard" },
    { keys: ["m"], does: "Mark: begin the next subtask", button: "take-mark" },
    { keys: ["i"], does: "Begin or end an intervention", button: "take-intervene" },
  ].map((key) => ({ ...key, run: () => $(key.button).click() })),

  task: () =>
    (Recorder.isRecording() ? Recorder.status().task : $("next-task").value.trim() || Recorder.status()?.task) ?? null,

  /** The row of the running or last take; none while it is being written, or once it is discarded. */
  lastRow: () => Library.rows.find((row) => row.name === Recorder.news?.last_name),

  /** Sounds follow the recorder's state, so a take that is started by any other means is heard too. */
  hear(before, status) {
    const troubles = RecordScreen.troublesOf(Recorder.news);
    const isNew = ({ kind }) => !RecordScreen.troubles.some((known) => known.kind === kind);
    if ((before && !status) || troubles.some(isNew)) Sounds.play("trouble");
    else if (before && before.state !== status.state) Sounds.play(Recorder.isRecording() ? "start" : "stop");
    else if (before && (before.subtask !== status.subtask || before.intervening !== status.intervening))
      Sounds.play("mark");
    RecordScreen.troubles = troubles;
    RecordScreen.show();
  },

  troublesOf(news) {
    if (!news?.status) return [];
    const { status, silent, error } = news;
    const losing = Object.keys(status.topics).filter(
      (name) => status.topics[name].dropped || status.topics[name].malformed,
    );
    return [
      error && { kind: `error ${error}`, text: error },
      status.warning && { kind: "warning", text: status.warning },
      silent.length && { kind: `silent ${silent}`, text: `Silent: ${silent.join(", ")}` },
      Recorder.isRecording() && losing.length && { kind: "losing", text: `Losing messages of ${losing.join(", ")}` },
      (status.minutes_left ?? Infinity) < LOW_DISK_MINUTES && { kind: "disk", text: "The disk is nearly full" },
    ].filter(Boolean);
  },

  state() {
    const { news } = Recorder;
    if (!news && !Recorder.heardAt) return { look: "", word: "CONNECTING", detail: "" };
    if (!news)
      return {
        look: "lost",
        word: "NO CONSOLE",
        detail: "hex-flow-data console does not answer. A take may still be running.",
      };
    if (!news.status)
      return {
        look: news.was_heard ? "lost" : "",
        word: news.was_heard ? "RECORDER LOST" : "NO RECORDER",
        detail: news.absence,
      };
    const { episode, elapsed_s, subtask, intervening } = news.status;
    if (Recorder.isRecording()) {
      const detail = [`Episode ${episode}`, RecordScreen.task(), subtask, intervening && "INTERVENTION"]
        .filter(Boolean)
        .join(" · ");
      return {
        look: "recording",
        word: "RECORDING",
        detail,
        clock: minutesAndSeconds(elapsed_s + Recorder.secondsSinceNews()),
      };
    }
    const row = RecordScreen.lastRow();
    const { last } = news.status;
    const outcome = (row ?? last)?.outcome ?? "no outcome yet";
    const fate = last?.discarded
      ? "discarded"
      : last?.saved
        ? [outcome, row?.verdict].filter(Boolean).join(", ")
        : "saving";
    const reason = row?.verdict && row.verdict !== "fit" ? `. ${row.reason}` : "";
    const detail = !last ? "Press Space to start a take." : `Episode ${episode}: ${fate}${reason}`;
    const left = $("reset-s").value - (news.idle_s ?? Infinity) - Recorder.secondsSinceNews();
    return left > 0
      ? { look: "resetting", word: "RESET", detail, clock: Math.ceil(left) }
      : { look: "ready", word: "READY", detail };
  },

  showState() {
    const { look, word, detail, clock } = RecordScreen.state();
    if (RecordScreen.wasResetting && look === "ready") Sounds.play("ready");
    RecordScreen.wasResetting = look === "resetting";
    $("state").className = look;
    renderIfChanged($("state-word"), word, () => [word]);
    $("state-detail").textContent = detail;
    $("state-clock").textContent = clock ?? "";
  },

  show() {
    const [status, recording] = [Recorder.status(), Recorder.isRecording()];
    RecordScreen.showState();
    const troubles = RecordScreen.troublesOf(Recorder.news);
    $("trouble").hidden = !troubles.length;
    $("trouble").textContent = troubles.map(({ text }) => text).join(" · ");
    $("take-toggle").disabled = !status;
    $("take-toggle").firstChild.textContent = recording ? "Stop" : "Start";
    const hasTake = recording || (status?.last && !status.last.discarded);
    for (const id of ["take-success", "take-failure", "take-discard"]) $(id).disabled = !hasTake;
    for (const id of ["take-mark", "take-intervene"]) $(id).disabled = !recording;
    $("take-intervene").ariaPressed = Boolean(recording && status.intervening);
    $("next-task").placeholder = status?.task ?? "What the robot is to do";
    $("sound-hint").hidden = Boolean(Sounds.context) || $("sound").value === "off";
    RecordScreen.showTally();
    RecordScreen.showHealth(status);
    RecordScreen.showCameras(Recorder.news?.cameras ?? []);
  },

  leave() {},

  showTally() {
    const task = RecordScreen.task();
    const rows = Library.rows.filter((row) => task === null || row.task === task);
    const count = (outcome) => rows.filter((row) => row.outcome === outcome).length;
    const target = Math.max(Math.round($("target").value), 1);
    $("tally").replaceChildren(
      make("strong", {}, `${count("success")} / ${target}`),
      count("success") >= target ? " successes: target reached" : " successes",
    );
    Object.assign($("tally-bar"), { max: target, value: count("success") });
    $("tally-rest").textContent = `${counted(count("failure"), "failure")}, ${count(null)} with no outcome`;
  },

  showHealth(status) {
    const lines = Object.entries(status?.topics ?? {}).map(([name, { hz, age_s, dropped, malformed }]) => {
      const isSilent = Recorder.news.silent.includes(name);
      const silence = age_s === null ? "never heard" : `silent for ${age_s.toFixed(0)} s`;
      const words = [
        isSilent ? silence : hz ? `${hz.toFixed(0)} Hz` : "quiet",
        dropped && `${dropped} dropped`,
        malformed && `${malformed} malformed`,
      ];
      const tone = isSilent ? "error" : dropped || malformed ? "warning" : hz ? "fit" : "";
      return make(`div.line.${tone}`, {}, make("span", {}, name), make("span", {}, words.filter(Boolean).join(", ")));
    });
    // Topics in trouble go first, where they need no scrolling.
    lines.sort((a, b) => b.matches(".error, .warning") - a.matches(".error, .warning"));
    $("health").replaceChildren(...(lines.length ? lines : [make("p.muted", {}, "None until a recorder answers.")]));
    $("disk").textContent = status?.free_mb ? `· ${(status.free_mb / 1024).toFixed(1)} GB free` : "";
  },

  showCameras(names) {
    renderIfChanged($("live"), names, () => {
      RecordScreen.figures = new Map(
        names.map((name) => [name, make("figure", {}, make("img", { alt: "" }), make("figcaption"))]),
      );
      return names.length
        ? RecordScreen.figures.values()
        : [make("p.empty", {}, "The recorder's cameras appear here.")];
    });
    for (const [name, figure] of RecordScreen.figures) {
      const remark = Recorder.news.silent.includes(name)
        ? " · no signal"
        : figure.firstChild.src
          ? ""
          : " · waiting for a picture";
      figure.lastChild.textContent = name + remark;
      figure.className = remark ? "stale" : "";
    }
    arrangeCameras($("live"));
  },

  showPicture(name, jpeg) {
    const picture = RecordScreen.figures.get(name)?.firstChild;
    if (!picture) return;
    URL.revokeObjectURL(picture.src);
    picture.src = URL.createObjectURL(jpeg);
  },

  /** With none planned, the recorder numbers them. */
  nextSubtask() {
    const planned = $("subtasks")
      .value.split(",")
      .map((text) => text.trim())
      .filter(Boolean);
    return planned[Recorder.status().marks % planned.length];
  },
};

/** Naming the episode keeps a late click from landing on a take that someone else has started since. */
const aboutShownTake = (command) => ({ ...command, episode: Recorder.status().episode });

$("take-toggle").onclick = () =>
  Recorder.command(() =>
    Recorder.isRecording() ? { op: "stop" } : { op: "start", task: $("next-task").value.trim() || undefined },
  );
for (const outcome of ["success", "failure"]) {
  $(`take-${outcome}`).onclick = () =>
    Recorder.command(() =>
      Recorder.isRecording() ? { op: "stop", outcome } : aboutShownTake({ op: "label", outcome }),
    );
}
$("take-discard").onclick = () => Recorder.command(() => aboutShownTake({ op: "discard" }));
$("take-mark").onclick = () => Recorder.command(() => ({ op: "mark", text: RecordScreen.nextSubtask() }));
$("take-intervene").onclick = () => Recorder.command(() => ({ op: "intervene", on: !Recorder.status().intervening }));

// The session's settings belong to this browser, and every tab of it follows them.
function loadSession() {
  for (const id of SESSION_FIELDS) $(id).value = localStorage.getItem(id) ?? $(id).value;
}
for (const id of SESSION_FIELDS) {
  $(id).oninput = () => {
    localStorage.setItem(id, $(id).value);
    RecordScreen.show();
  };
}
