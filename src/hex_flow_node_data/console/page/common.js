// Small helpers, and the page's address, which holds everything that a reload must keep.
"use strict";

const $ = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const shortName = (name) => name.replace(/\.mcap$/, "");

/** An element, as in `make("span.badge.fit", {title}, "fit")`. Strings become text, never markup. */
function make(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.filter(Boolean));
  return element;
}

const badge = (word, text = word) => make("span", { className: `badge ${word}` }, text);
const notice = (title, text) => [make("strong", {}, title), make("p", {}, text)];

/** Replaces an element's children only if `data` has changed, so that focus and clicks under way survive a refresh. */
function renderIfChanged(element, data, build) {
  const text = JSON.stringify(data);
  if (element.renderedFrom === text) return;
  element.renderedFrom = text;
  element.replaceChildren(...build());
}

/** The index of the last of the sorted `values` that is at most `value`; -1 if there is none. */
function lastAtOrBefore(values, value) {
  let [low, high] = [0, values.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (values[middle] <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

function nearestIndex(values, value) {
  const before = Math.max(lastAtOrBefore(values, value), 0);
  return values[before + 1] - value < value - values[before] ? before + 1 : before;
}

/** Arranges a grid of cameras so that their pictures are as large as they can be. */
function arrangeCameras(grid) {
  const count = grid.children.length;
  const pictureWidth = (columns) =>
    Math.min(grid.clientWidth / columns, ((grid.clientHeight / Math.ceil(count / columns)) * 4) / 3);
  const choices = Array.from({ length: count }, (_, index) => index + 1);
  const columns = choices.reduce((best, choice) => (pictureWidth(choice) > pictureWidth(best) ? choice : best), 1);
  grid.style.gridTemplateColumns = `repeat(${columns}, 1fr)`;
}

function toast(text, tone = "") {
  Object.assign($("toast"), { textContent: text, className: tone, hidden: false });
  clearTimeout(toast.timer);
  toast.timer = setTimeout(() => ($("toast").hidden = true), tone === "error" ? 8000 : 3000);
}

const Address = {
  read: () => new URLSearchParams(location.hash.slice(1)),
  get: (name) => Address.read().get(name),

  /** The present address with some entries changed; null removes one. */
  with(changes) {
    const entries = Address.read();
    for (const [name, value] of Object.entries(changes)) {
      if (value === null) entries.delete(name);
      else entries.set(name, value);
    }
    return `#${entries}`;
  },

  /** Goes there at once, so that the next key press already acts on the new screen. */
  go(changes) {
    history.pushState(null, "", Address.with(changes));
    showScreen();
  },

  /** Changes the address and adds no step to the browser's history. */
  note: (changes) => history.replaceState(null, "", Address.with(changes)),
};
