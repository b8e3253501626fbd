// The Record screen, for an operator who is some way off and has no hand free.
"use strict";

/** @type {{button: TakeButton, keys: string[], does: string}[]} */
const TAKE_BUTTONS = [
  { button: "toggle", keys: [" ", "s", PEDAL_KEY], does: "Start or stop a take" },
  { button: "success", keys: ["y"], does: "Success: end the take so, or label the last one" },
  { button: "failure", keys: ["n"], does: "Failure: end the take so, or label the last one" },
  { button: "discard", keys: ["d"], does: "Discard the take, or the last one" },
  { button: "mark", keys: ["m"], does: "Mark: begin the next subtask" },
  { button: "intervene", keys: ["i"], does: "Begin or end an intervention" },
];
const LONG_WORD = 14; // letters, beyond which the banner's type is smaller

const LiveCameras = {
  /** @type {Map<string, {figure: HTMLElement, picture: HTMLImageElement}>} */
  views: new Map(),

  show() {
    const names = Recorder.news?.cameras ?? [];
    renderIfChanged($("live"), names, () => {
      LiveCameras.views = new Map(
        names.map((name) => {
          const picture = make("img", { alt: "" });
          return [name, { figure: make("figure", {}, picture, make("figcaption", {}, name)), picture }];
        }),
      );
      const figures = [...LiveCameras.views.values()].map(({ figure }) => figure);
      return names.length ? figures : [make("p.empty", {}, "The recorder's cameras appear here.")];
    });
    for (const [name, { figure, picture }] of LiveCameras.views) {
      const isSilent = Recorder.news?.silent.includes(name);
      figure.dataset.remark = isSilent ? "no signal" : picture.src ? "" : "waiting for a picture";
    }
    arrangeCameras($("live"));
  },

  /**
   * @param {string} name
   * @param {Blob} jpeg
   */
  showPicture(name, jpeg) {
    const picture = LiveCameras.views.get(name)?.picture;
    if (!picture) return;
    URL.revokeObjectURL(picture.src);
    picture.src = URL.createObjectURL(jpeg);
  },
};

const RecordScreen = {
  element: $("record"),
  wasResetting: false,

  /** @type {Key[]} */
  keys: [
    ...TAKE_BUTTONS.map((key) => ({ ...key, run: (/** @type {Event} */ event) => Recorder.press(key.button, event) })),
    ...UNDO_KEYS.map((key) => ({ ...key, when: () => !Recorder.presses.take })),
  ],

  show() {
    RecordScreen.showState();
    $("sound-hint").hidden = Boolean(Sounds.context) || $("sound").value === "off";
    RecordScreen.showProgress();
    RecordScreen.showRecovered();
    RecordScreen.showTopics();
    LiveCameras.show();
  },

  /** All that changes with time alone. */
  showState() {
    const [{ presses }, now] = [Recorder, performance.now()];
    const { look, word, detail, clock } = Recorder.banner();
    if (RecordScreen.wasResetting && look === "ready") Sounds.play("ready");
    RecordScreen.wasResetting = look === "resetting";
    $("state").className = `${look} ${word.length > LONG_WORD ? "long" : ""}`;
    showText($("state-word"), word);
    showText($("state-detail"), detail);
    showText($("state-clock"), clock);
    showText(
      $("trouble"),
      troublesOf(Recorder.news ?? null)
        .map(({ text }) => text)
        .join(" · "),
    );
    showText($("question"), presses.question(now));
    showText($("toggle-label"), presses.toggleLabel());
    for (const { button } of TAKE_BUTTONS) $(`take-${button}`).disabled = !presses.isUsable(button, now);
    $("take-intervene").ariaPressed = String(presses.take?.intervening ?? false);
    $("take-undo").disabled = Boolean(presses.take) || !Changes.next("undo");
  },

  showProgress() {
    const { successes, unfit, failures, unlabelled } = progressOf(Library.rows, Session.status?.task ?? null);
    const target = Math.max(Math.round(Number($("target").value)), 1);
    const words = successes >= target ? " successes: target reached" : " successes";
    $("tally").replaceChildren(make("strong", {}, `${successes} / ${target}`), words);
    Object.assign($("tally-bar"), { max: target, value: successes });
    const others = [unfit && `${unfit} unfit`, counted(failures, "failure"), `${unlabelled} with no outcome`];
    $("tally-rest").textContent = `Not counted: ${others.filter(Boolean).join(", ")}`;
  },

  /** Nobody was there to end these takes, so each is named until it has an outcome or is discarded. */
  showRecovered() {
    const names = Library.rows.filter((row) => row.is_recovered && !row.outcome).map((row) => row.name);
    $("recovered").hidden = !names.length;
    renderIfChanged($("recovered"), names, () => [
      "Recovered after a crash, with no outcome yet: ",
      ...names.flatMap((episode, index) => [
        index ? ", " : "",
        make("a", { href: `#${new URLSearchParams({ screen: "review", episode })}` }, shortName(episode)),
      ]),
    ]);
  },

  showTopics() {
    const status = Recorder.status();
    const lines = Object.entries(status?.topics ?? {}).map(([name, { hz, age_s, dropped, malformed }]) => {
      const isSilent = Recorder.news?.silent.includes(name);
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
    lines.sort((a, b) => Number(b.matches(".error, .warning")) - Number(a.matches(".error, .warning")));
    $("health").replaceChildren(...(lines.length ? lines : [make("p.muted", {}, "None until a recorder answers.")]));
    $("disk").textContent = status?.free_mb ? `· ${(status.free_mb / 1024).toFixed(1)} GB free` : "";
  },
};

for (const { button } of TAKE_BUTTONS) $(`take-${button}`).onclick = (event) => Recorder.press(button, event);
$("take-undo").onclick = () => Changes.step("undo");
