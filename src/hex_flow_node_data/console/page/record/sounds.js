// Tones for an operator who looks at the robot and not at the screen.
"use strict";

/** @type {Record<Tune, number[]>} pitches in Hz: rising for a start, falling for a stop, a low buzz for trouble */
const TUNES = { start: [660, 990], stop: [990, 660], mark: [1320], ready: [880, 880], trouble: [220, 180, 220, 180] };
const NOTE_S = 0.12;
const BEAT_S = 0.15;

const Sounds = {
  /** @type {AudioContext | null} */
  context: null,
  buzzesUntil: 0,

  /** A browser allows sound only after a click or a key. */
  listen() {
    const allow = () => {
      Sounds.context ??= new AudioContext();
    };
    for (const type of ["click", "keydown"]) addEventListener(type, allow, { capture: true });
  },

  /** @param {Tune | null} tune */
  play(tune) {
    const { context } = Sounds;
    if (!tune || !context || $("sound").value === "off") return;
    if (tune === "trouble") {
      if (performance.now() < Sounds.buzzesUntil) return; // a refusal comes both as an answer and in the status
      Sounds.buzzesUntil = performance.now() + TUNES.trouble.length * BEAT_S * 1000;
    }
    const volume = new GainNode(context, { gain: 0.25 });
    volume.connect(context.destination);
    TUNES[tune].forEach((frequency, index) => {
      const note = new OscillatorNode(context, { frequency, type: tune === "trouble" ? "square" : "sine" });
      const start = context.currentTime + index * BEAT_S;
      note.connect(volume);
      note.start(start);
      note.stop(start + NOTE_S);
    });
  },
};
