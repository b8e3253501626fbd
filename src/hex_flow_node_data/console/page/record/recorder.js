// The line to the recorder: its status and its cameras come over a WebSocket, and commands go one at a time.
"use strict";

const RECONNECT_MS = 1000;
const SERVER_SILENT_MS = 4000; // the server speaks twice a second

const Recorder = {
  /** @type {News | null | undefined} undefined at first, and null while the console does not answer */
  news: undefined,
  heardAt: 0,
  /** @type {WebSocket | null} */
  socket: null,
  presses: new Presses(),
  turns: new Turns(),

  /** @returns {Status | null} */
  status: () => Recorder.news?.status ?? null,

  /** @returns {Banner} */
  banner() {
    const ageS = (performance.now() - Recorder.heardAt) / 1000;
    return bannerOf(Recorder.news, { ageS, resetS: Number($("reset-s").value), rows: Library.rows });
  },

  connect() {
    const socket = new WebSocket(new URL("api/live", location.href.replace(/^http/, "ws")));
    Recorder.socket = socket;
    let watchdog = 0;
    const lose = () => {
      clearTimeout(watchdog);
      socket.onclose = socket.onmessage = null;
      socket.close();
      Recorder.take(null);
      setTimeout(Recorder.connect, RECONNECT_MS);
    };
    socket.binaryType = "arraybuffer";
    socket.onopen = Recorder.askForCameras;
    socket.onclose = lose;
    socket.onmessage = ({ data }) => {
      clearTimeout(watchdog);
      watchdog = setTimeout(lose, SERVER_SILENT_MS);
      if (typeof data === "string") return Recorder.take(JSON.parse(data));
      // A picture: its camera's name, a zero byte, and a JPEG.
      const nameEnd = new Uint8Array(data).indexOf(0);
      LiveCameras.showPicture(new TextDecoder().decode(data.slice(0, nameEnd)), new Blob([data.slice(nameEnd + 1)]));
    };
  },

  /** Pictures cost the recorder something, so they flow only while they can be seen. */
  askForCameras() {
    if (Recorder.socket?.readyState !== WebSocket.OPEN) return;
    Recorder.socket.send(!$("record").hidden && !document.hidden ? "watch" : "rest");
  },

  /** @param {News | null} news */
  take(news) {
    const before = Recorder.news ?? null;
    [Recorder.news, Recorder.heardAt] = [news, performance.now()];
    Recorder.presses.hear(news, Recorder.heardAt);
    Sounds.play(tuneOf(before, news));
    Session.hear(Recorder.status());
    const [lastBefore, last] = [before, news].map((item) => JSON.stringify([item?.status?.last, item?.last]));
    if (last !== lastBefore) Library.refresh().catch(() => {}); // the page reports a lost console by itself
    Recorder.showElsewhere();
    if (currentScreen !== RecordScreen) return;
    // After a start from elsewhere, the operator's marks and outcome must not be typed into a forgotten field.
    const hasBegun = news?.status?.state === "recording" && before?.status?.state !== "recording";
    if (hasBegun && hands.areAway(Recorder.heardAt)) releaseFocus();
    RecordScreen.show();
  },

  /** On the other screens, a badge and any trouble stand in for the banner. */
  showElsewhere() {
    const { look, word } = Recorder.banner();
    const isAway = currentScreen !== RecordScreen;
    const headline = Recorder.news && look === "trouble" ? word : troublesOf(Recorder.news ?? null)[0]?.headline;
    showText($("alarm"), isAway ? headline : null);
    showText($("recorder-badge"), isAway && look ? (word === headline ? "NOT READY" : word) : null);
    $("recorder-badge").className = `badge ${{ recording: "error", trouble: "warning" }[look] ?? "fit"}`;
  },

  /**
   * Null if it was refused, which the operator is told.
   * @param {Command} command
   * @returns {Promise<Obeyed | null>}
   */
  async send(command) {
    try {
      /** @type {Obeyed} */
      const answer = await request("api/command", command);
      Recorder.take(answer.news);
      return answer;
    } catch (error) {
      toast(messageOf(error), "error");
      Sounds.play("trouble");
      return null;
    }
  },

  /**
   * @param {TakeButton} button
   * @param {Event} event
   */
  press(button, event) {
    releaseFocus(); // a task that was being typed is sent first, and the next key is not typed into it
    const order = Recorder.presses.press(button, event.timeStamp, Session.subtasks());
    if (order) Recorder.turns.take(() => Recorder.carryOut(order));
    else if (Recorder.presses.question(event.timeStamp)) Sounds.play("trouble");
    RecordScreen.show();
  },

  /** @param {Order} order */
  async carryOut(order) {
    const command = Presses.commandOf(order);
    const answer = command && (await Recorder.send(command));
    Recorder.presses.answered(order, answer, performance.now());
    if (answer?.news.last) Changes.note({ id: "", name: answer.news.last.name }, answer.undo);
    Library.refresh().catch(() => {});
    RecordScreen.show();
  },
};

document.addEventListener("visibilitychange", Recorder.askForCameras);
