// The line to the recorder: its status and its cameras come over a WebSocket. The page keeps no state of its own.
"use strict";

const RECONNECT_MS = 1000;
const SERVER_SILENT_MS = 4000; // the server speaks twice a second

const Recorder = {
  news: null, // its entries are those of `News` in recorder.py; null while the console does not answer
  heardAt: 0,
  socket: null,

  status: () => Recorder.news?.status ?? null,
  isRecording: () => Recorder.status()?.state === "recording",
  secondsSinceNews: () => (performance.now() - Recorder.heardAt) / 1000,

  connect() {
    const socket = (Recorder.socket = new WebSocket(new URL("api/live", location.href.replace(/^http/, "ws"))));
    let watchdog;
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
      RecordScreen.showPicture(new TextDecoder().decode(data.slice(0, nameEnd)), new Blob([data.slice(nameEnd + 1)]));
    };
  },

  /** Pictures cost the recorder something, so they flow only while they can be seen. */
  askForCameras() {
    if (Recorder.socket?.readyState !== WebSocket.OPEN) return;
    Recorder.socket.send(!$("record").hidden && !document.hidden ? "watch" : "rest");
  },

  take(news) {
    const before = Recorder.status();
    Object.assign(Recorder, { news, heardAt: performance.now() });
    const status = Recorder.status();
    $("recorder-badge").hidden = !status;
    $("recorder-badge").className = `badge ${Recorder.isRecording() ? "error" : "fit"}`;
    $("recorder-badge").textContent = Recorder.isRecording() ? "Recording" : "Recorder ready";
    if (JSON.stringify(before?.last) !== JSON.stringify(status?.last)) Library.refresh().catch(() => {});
    if (!$("record").hidden) RecordScreen.hear(before, status);
  },

  /** `build` makes the command when its turn comes, after the answer to the one before. */
  queue: Promise.resolve(),
  command(build) {
    Recorder.queue = Recorder.queue.then(async () => {
      try {
        const command = build();
        if (!command) return;
        Recorder.take(await request("api/command", command));
        Library.refresh().catch(() => {});
      } catch (error) {
        toast(error.message, "error");
        Sounds.play("trouble");
      }
    });
  },
};

const Sounds = {
  // Pitches in Hz: rising for a start, falling for a stop, and a low buzz for trouble.
  tunes: { start: [660, 990], stop: [990, 660], mark: [1320], ready: [880, 880], trouble: [220, 180, 220, 180] },
  context: null,

  /** A browser allows sound only after a click or a key. */
  allow() {
    Sounds.context ??= new AudioContext();
  },

  play(name) {
    if (!Sounds.context || $("sound").value === "off") return;
    const [noteS, pauseS] = [0.12, 0.03];
    const volume = new GainNode(Sounds.context, { gain: 0.25 });
    volume.connect(Sounds.context.destination);
    Sounds.tunes[name].forEach((frequency, index) => {
      const note = new OscillatorNode(Sounds.context, { frequency, type: name === "trouble" ? "square" : "sine" });
      const start = Sounds.context.currentTime + index * (noteS + pauseS);
      note.connect(volume);
      note.start(start);
      note.stop(start + noteS);
    });
  },
};

document.addEventListener("visibilitychange", Recorder.askForCameras);
