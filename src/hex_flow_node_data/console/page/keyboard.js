// Hands each key press to the field, the menu or the screen that it belongs to.
"use strict";

/** @type {Record<string, string>} */
const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", Escape: "Esc", PageDown: "Page Down" };

const hands = new Hands();

const usableKeys = () => (currentScreen?.keys ?? []).filter((key) => !(key.writes && Library.listing?.read_only));

function showKeys() {
  /** @param {string} key */
  const name = (key) => make("kbd", {}, KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key));
  const lines = usableKeys().flatMap(({ keys, does }) => [
    make("dt", {}, ...keys.flatMap((key) => [name(key), " "])),
    make("dd", {}, does),
  ]);
  $("key-list").replaceChildren(...lines);
  $("keys").showModal();
}

/** Saves what was being typed, and gives the keys back to the screen. A button would take Space as a click. */
function releaseFocus() {
  const focused = document.activeElement;
  if (focused instanceof HTMLElement && focused.matches("input, select, button")) focused.blur();
}

/** @returns {Focus} */
function focusNow() {
  if ($("keys").open) return "dialog";
  if (document.activeElement?.matches("input")) return "field";
  return document.activeElement?.matches("select") ? "menu" : "page";
}

/** @param {KeyboardEvent} event */
function handleKey(event) {
  hands.note(event.key, event.timeStamp);
  const route = routeOf(event, focusNow());
  if (route === "browser") return;
  if (route === "cancel") Field.focused()?.cancel();
  if (route !== "shortcut") return releaseFocus();
  if (event.key === "?") return showKeys();
  const key = usableKeys().find(({ keys }) => keys.includes(keyNameOf(event)));
  if (!key || key.when?.() === false) return;
  event.preventDefault();
  $("keys").close();
  releaseFocus();
  // A pedal that is held down or bounces must act once, or its label would reach the next episode too.
  if (key.repeats || !(event.repeat || (key.writes && hands.isBouncing))) key.run(event);
}

function listenToKeys() {
  addEventListener("keydown", handleKey);
  addEventListener("pointerdown", (event) => hands.note("", event.timeStamp));
  $("show-keys").onclick = showKeys;
  // A menu keeps the keys only for someone who works it by keyboard. After a click they are shortcuts again.
  let isPointing = false;
  for (const type of ["pointerdown", "keydown"]) {
    addEventListener(type, () => {
      isPointing = type === "pointerdown";
    });
  }
  addEventListener("change", () => isPointing && focusNow() === "menu" && releaseFocus());
}
