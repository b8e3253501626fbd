// What a press of the Record screen's buttons means. It means what the button showed when it was pressed, however
// late the press is handled or sent. Times are milliseconds, on the clock of an event's timeStamp.
"use strict";

/**
 * @typedef {"toggle" | "success" | "failure" | "discard" | "mark" | "intervene"} TakeButton
 * @typedef {{episode: number | null, marks: number, intervening: boolean}} ShownTake no episode until it has started
 * @typedef {{op: string, [argument: string]: unknown}} Command
 * @typedef {{command: Command, take: {episode: number | null}}} Order a command, and the take that it is meant for
 */

const DOUBLE_TAP_MS = 600;
const REACTION_MS = 1500; // for an operator who was about to stop a take to notice that it has ended
const SECOND_PRESS_MS = 5000;

class Presses {
  /** @type {News | null} */
  #news = null;
  /** @type {ShownTake | null} */
  take = null; // the running one, as it will be once every order has been obeyed
  /** @type {ShownTake | null} */
  #stopped = null; // by an order that is not answered yet
  #unanswered = 0;
  #previous = { button: "", at: -Infinity };
  #toggleRestsUntil = -Infinity;
  #allRestUntil = -Infinity;
  #asked = { button: "", starts: -1, at: -Infinity }; // the press that waits for a second one
  #confirmedStarts = -1;

  /**
   * @param {News | null} news
   * @param {number} now
   */
  hear(news, now) {
    this.#news = news;
    if (this.#unanswered) return;
    const { status } = news ?? {};
    const running = status?.state === "recording" ? status : null;
    // Someone else, or the recorder itself, has changed what the buttons do.
    if (this.take && !running) this.#toggleRestsUntil = now + REACTION_MS;
    if (running && running.episode !== this.take?.episode) this.#allRestUntil = now + DOUBLE_TAP_MS;
    const intervening = Boolean(running?.intervening && !running.overruled); // else a press asks for it
    this.take = running && { episode: running.episode, marks: running.marks, intervening };
    this.#stopped = null;
  }

  /**
   * @param {TakeButton} button
   * @param {number} at
   */
  isUsable(button, at) {
    if (!this.#news?.status || at < this.#allRestUntil) return false;
    // On a full disk an order waits for room, and a start behind it would begin by itself when that comes.
    if (button === "toggle" && !this.take && this.#unanswered && this.#news.status.disk_full) return false;
    if (button === "toggle") return !this.#isToggling() && at >= this.#toggleRestsUntil;
    return Boolean(this.take ?? (button !== "mark" && button !== "intervene" && this.#last()));
  }

  toggleLabel() {
    if (this.#isToggling()) return this.take ? "Starting…" : "Stopping…";
    return this.take ? "Stop" : "Start";
  }

  /**
   * What to tell an operator whose press waits for a second one.
   * @param {number} now
   */
  question(now) {
    const { button, starts, at } = this.#asked;
    if (starts !== this.#news?.status?.starts || now - at > SECOND_PRESS_MS) return null;
    const episode = `Episode ${this.#last()?.episode}`;
    return `Press again to ${button === "discard" ? `discard ${episode}` : `label ${episode} a ${button}`}`;
  }

  /**
   * Null if the press does nothing. Each order must be sent in its turn, and then `answered`.
   * @param {TakeButton} button
   * @param {number} at
   * @param {string[]} subtasks with none, the recorder numbers them
   * @returns {Order | null}
   */
  press(button, at, subtasks = []) {
    if (button === this.#previous.button && at - this.#previous.at < BOUNCE_MS) {
      this.#previous.at = at;
      return null;
    }
    if (!this.isUsable(button, at)) return null;
    const order = this.take ? this.#duringTake(button, this.take, subtasks) : this.#betweenTakes(button, at);
    this.#previous = { button, at };
    if (order) this.#unanswered++;
    if (button !== "toggle" && this.take) this.#toggleRestsUntil = -Infinity; // so the next is no double tap
    return order;
  }

  /**
   * The command to send. Null if the start of its take was refused, since it must not reach the take before.
   * @param {Order} order
   * @returns {Command | null}
   */
  static commandOf({ command, take }) {
    if (command.op === "start") return command;
    if (take.episode === null) return null;
    return ["mark", "intervene"].includes(command.op) ? command : { ...command, episode: take.episode };
  }

  /**
   * @param {Order} order
   * @param {Obeyed | null} answer null if it was refused or not sent
   * @param {number} now
   */
  answered({ command, take }, answer, now) {
    if (command.op === "start") take.episode = answer?.episode ?? null;
    if (this.#isToggling()) this.#toggleRestsUntil = now + DOUBLE_TAP_MS;
    this.#unanswered--;
    this.hear(answer?.news ?? this.#news, now);
  }

  #isToggling() {
    return this.#unanswered > 0 && this.#previous.button === "toggle";
  }

  /** The take that an outcome or a discard reaches between takes. */
  #last() {
    if (this.#stopped) return this.#stopped;
    const { status, last } = this.#news ?? {};
    return status?.last && (last?.place === "kept" || last?.place === "saving") ? status.last : null;
  }

  /**
   * @param {TakeButton} button
   * @param {ShownTake} take
   * @param {string[]} subtasks
   * @returns {Order}
   */
  #duringTake(button, take, subtasks) {
    if (button === "mark") return { command: { op: "mark", text: subtasks[take.marks++ % subtasks.length] }, take };
    if (button === "intervene") {
      take.intervening = !take.intervening;
      return { command: { op: "intervene", on: take.intervening }, take };
    }
    [this.take, this.#stopped] = [null, take];
    if (button === "discard") return { command: { op: "discard" }, take };
    return { command: button === "toggle" ? { op: "stop" } : { op: "stop", outcome: button }, take };
  }

  /**
   * @param {TakeButton} button
   * @param {number} at
   * @returns {Order | null}
   */
  #betweenTakes(button, at) {
    if (button === "toggle") {
      this.take = { episode: null, marks: 0, intervening: false };
      return { command: { op: "start" }, take: this.take };
    }
    const take = this.#last();
    if (!take || !this.#isMeant(button, at)) return null;
    return { command: button === "discard" ? { op: "discard" } : { op: "label", outcome: button }, take };
  }

  /**
   * After a start that left no episode, a first press is probably meant for the take that is not there.
   * @param {TakeButton} button
   * @param {number} at
   */
  #isMeant(button, at) {
    const status = this.#news?.status;
    if (this.#stopped || !status?.no_episode || this.#confirmedStarts === status.starts) return true;
    const isSecond = this.#asked.button === button && this.question(at) !== null;
    this.#asked = { button, starts: status.starts, at: isSecond ? -Infinity : at };
    if (isSecond) this.#confirmedStarts = status.starts;
    return isSecond;
  }
}
