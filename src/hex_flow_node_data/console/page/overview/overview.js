// The Overview screen: what the episodes in the filter look like together. It shows, and judges nothing.
"use strict";

const OverviewScreen = {
  element: $("overview"),

  /** @type {Key[]} */
  keys: [SEARCH_KEY, ...UNDO_KEYS],

  /** @param {Listing} listing */
  show(listing) {
    const rows = Filters.rows();
    Filters.show(rows);
    const readable = rows.filter((row) => !row.error);
    $("overview").classList.toggle("has-none", !readable.length);
    $("no-overview").hidden = readable.length > 0;
    $("no-overview").replaceChildren(
      ...(rows.length ? notice("No episode can be read", "Review says why.") : Filters.emptiness(listing)),
    );
    const unreadable = rows.length - readable.length;
    showText($("unreadable-note"), unreadable ? `· without ${unreadable} that cannot be read` : null);
    OutcomesBy.show(readable);
    Motions.show(readable); // first, so that its request does not wait behind the pictures
    Ends.show(readable);
  },

  /**
   * Shows a menu whose choice is an entry of the address, and returns that choice. The first option is the default.
   * @param {HTMLSelectElement} menu
   * @param {string} name
   * @param {{value: string, text: string}[]} options
   */
  choice(menu, name, options) {
    const chosen = (options.find(({ value }) => value === Address.get(name)) ?? options[0])?.value ?? "";
    showMenu(menu, options, chosen);
    menu.hidden = !options.length;
    menu.onchange = () => Address.go({ [name]: menu.value || null });
    return chosen;
  },
};
