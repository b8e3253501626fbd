// Small helpers, and the page's address, which holds everything that a reload must keep.
"use strict";

/**
 * @template {keyof ElementsById} Id
 * @param {Id} id
 */
const $ = (id) => /** @type {ElementsById[Id]} */ (document.getElementById(id));

/** @type {(value: number, low: number, high: number) => number} */
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
/** @type {(ms: number) => Promise<void>} */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
/** @type {(name: string) => string} */
const shortName = (name) => name.replace(/\.mcap$/, "");
/** @type {(error: unknown) => string} */
const messageOf = (error) => (error instanceof Error ? error.message : String(error));
/** @type {(element: Element) => HTMLButtonElement[]} */
const buttonsIn = (element) => [...element.querySelectorAll("button")];

/**
 * An element, as in `make("span.badge.fit", {title}, "fit")`. Strings become text, never markup.
 * @template {string} Selector
 * @param {Selector} selector
 * @param {Partial<ElementFor<Selector>>} properties
 * @param {(Node | string | false | null | undefined)[]} children
 */
function make(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  Object.assign(element, properties);
  element.classList.add(...classes.filter(Boolean));
  element.append(...children.flatMap((child) => child || []));
  return /** @type {ElementFor<Selector>} */ (element);
}

/** @type {(tone: string, text?: string) => HTMLElement} */
const badge = (tone, text = tone) => make("span", { className: `badge ${tone}` }, text);
/** @type {(title: string, text: string) => HTMLElement[]} */
const notice = (title, text) => [make("strong", {}, title), make("p", {}, text)];

/** @type {WeakMap<Element, string>} */
const renderedFrom = new WeakMap();

/**
 * Replaces an element's children only if `data` has changed, so that focus and clicks under way survive a refresh.
 * @param {Element} element
 * @param {unknown} data
 * @param {() => Iterable<Node | string>} build
 */
function renderIfChanged(element, data, build) {
  const text = JSON.stringify(data);
  if (renderedFrom.get(element) === text) return;
  renderedFrom.set(element, text);
  element.replaceChildren(...build());
}

/**
 * With no text, the element is hidden.
 * @param {HTMLElement} element
 * @param {string | null | undefined} text
 */
function showText(element, text) {
  element.hidden = !text;
  renderIfChanged(element, text ?? "", () => [text ?? ""]);
}

/**
 * @param {HTMLSelectElement} menu
 * @param {{value: string, text: string}[]} options
 * @param {string} chosen
 */
function showMenu(menu, options, chosen) {
  renderIfChanged(menu, options, () => options.map(({ value, text }) => make("option", { value }, text)));
  if (menu.value !== chosen) menu.value = chosen;
}

/**
 * Arranges a grid of cameras so that their pictures are as large as they can be.
 * @param {HTMLElement} grid
 */
function arrangeCameras(grid) {
  const count = grid.children.length;
  /** @param {number} columns */
  const pictureWidth = (columns) =>
    Math.min(grid.clientWidth / columns, ((grid.clientHeight / Math.ceil(count / columns)) * 4) / 3);
  const choices = Array.from({ length: count }, (_, index) => index + 1);
  const columns = choices.reduce((best, choice) => (pictureWidth(choice) > pictureWidth(best) ? choice : best), 1);
  grid.style.gridTemplateColumns = `repeat(${columns}, 1fr)`;
}

let toastTimer = 0;

/** @param {string} text */
function toast(text, tone = "") {
  Object.assign($("toast"), { textContent: text, className: tone, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => $("toast").toggleAttribute("hidden", true), tone === "error" ? 8000 : 3000);
}

/** Runs work one after another, whether or not the work before has failed. */
class Turns {
  /** @type {Promise<unknown>} */
  done = Promise.resolve();
  static isPageClosing = false; // then a turn would never come

  /**
   * @template Result
   * @param {() => Promise<Result>} work
   */
  take(work) {
    const result = Turns.isPageClosing ? work() : this.done.then(work);
    this.done = result.catch(() => {});
    return result;
  }
}

/** @typedef {Record<string, string | number | null>} AddressChanges null removes an entry */

const Address = {
  read: () => new URLSearchParams(location.hash.slice(1)),

  /** @type {(name: string) => string | null} */
  get: (name) => Address.read().get(name),

  /**
   * The present address with some entries changed.
   * @param {AddressChanges} changes
   * @returns {string}
   */
  with(changes) {
    const entries = Address.read();
    for (const [name, value] of Object.entries(changes)) {
      if (value === null) entries.delete(name);
      else entries.set(name, String(value));
    }
    return `#${entries}`;
  },

  /**
   * Goes there at once, so that the next key press already acts on the new screen.
   * @param {AddressChanges} changes
   */
  go(changes) {
    history.pushState(null, "", Address.with(changes));
    showScreen();
  },

  /**
   * Changes the address and adds no step to the browser's history.
   * @param {AddressChanges} changes
   */
  note(changes) {
    history.replaceState(null, "", Address.with(changes));
  },
};
