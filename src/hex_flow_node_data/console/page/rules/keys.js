// Whom a key press belongs to. Like every script in this folder it uses no DOM, so it is tested without a browser.
"use strict";

/**
 * @typedef {"page" | "field" | "menu" | "dialog"} Focus
 * @typedef {Pick<KeyboardEvent, "key" | "ctrlKey" | "altKey" | "metaKey" | "isComposing" | "getModifierState">} KeyPress
 */

const PEDAL_KEY = "PageDown"; // it types nothing, so it can act wherever the focus was left
const BOUNCE_MS = 150; // a pedal's contact may close again within this time, and a foot cannot
const FORGOTTEN_MS = 5000; // a field that nobody has touched for so long is not being typed in

/**
 * "browser": it is typed, or chooses in a menu. "save" and "cancel" end an edit. "shortcut": it is the screen's.
 * @param {KeyPress} press
 * @param {Focus} focus
 * @returns {"browser" | "save" | "cancel" | "shortcut"}
 */
function routeOf(press, focus) {
  // AltGr, which some keyboards need for [ and ], may come as Ctrl and Alt.
  const hasModifier = press.metaKey || (press.ctrlKey !== press.altKey && !press.getModifierState("AltGraph"));
  if (hasModifier || press.isComposing) return "browser";
  if (focus === "page" || press.key === PEDAL_KEY) return "shortcut";
  if (focus !== "dialog" && press.key === "Escape") return "cancel";
  return focus === "field" && press.key === "Enter" ? "save" : "browser";
}

/**
 * The name under which screens list the key, whatever Shift and Caps Lock do.
 * @param {KeyPress} press
 */
const keyNameOf = ({ key }) => (key.length === 1 ? key.toLowerCase() : key);

/** Remembers the latest key or click. Times are milliseconds, on the clock of an event's timeStamp. */
class Hands {
  #latest = { key: "", at: -Infinity };
  isBouncing = false; // the latest only echoes the one before

  /**
   * @param {string} key "" for a click
   * @param {number} at
   */
  note(key, at) {
    this.isBouncing = key === this.#latest.key && at - this.#latest.at < BOUNCE_MS;
    this.#latest = { key, at };
  }

  /** @param {number} now */
  areAway(now) {
    return now - this.#latest.at > FORGOTTEN_MS;
  }
}
