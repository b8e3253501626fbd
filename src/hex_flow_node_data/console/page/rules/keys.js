// Whom a key press belongs to. Like every script in this folder it uses no DOM, so it is tested without a browser.
"use strict";

/**
 * @typedef {"page" | "field" | "menu" | "dialog"} Focus
 * @typedef {Pick<KeyboardEvent, "key" | "ctrlKey" | "altKey" | "metaKey" | "isComposing" | "getModifierState">} KeyPress
 */

const PEDAL_KEY = "PageDown"; // it types nothing, so it can act wherever the focus was left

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
