// A text field whose value is kept elsewhere. Leaving it saves what was typed, as does a reload, and Esc takes it back.
"use strict";

class Field {
  /** @type {WeakMap<EventTarget, Field>} */
  static #byInput = new WeakMap();
  #stored = "";
  #isEdited = false;
  /** @type {string | null} */
  #beforeEdit = null; // if it has been saved while it had the focus
  /** @type {Promise<boolean> | null} */
  #saving = null;
  #save;

  /**
   * @param {HTMLInputElement} input
   * @param {(text: string) => Promise<boolean>} save resolves to whether that worked
   */
  constructor(input, save) {
    this.input = input;
    this.#save = save;
    Field.#byInput.set(input, this);
    input.addEventListener("input", () => {
      this.#isEdited = true;
    });
    input.addEventListener("blur", () => {
      this.commit();
      this.#beforeEdit = null;
    });
  }

  static focused() {
    return document.activeElement && Field.#byInput.get(document.activeElement);
  }

  get isBeingEdited() {
    return this.#isEdited && this.input === document.activeElement;
  }

  /**
   * Never replaces text that is not saved yet.
   * @param {string} stored
   */
  show(stored) {
    this.#stored = stored;
    if (!this.#isEdited && !this.#saving && this.input.value.trim() !== stored) this.input.value = stored;
  }

  /** Text that cannot be saved stays in the field, which is marked, and is tried again when the field is left. */
  async commit() {
    if (!this.#isEdited) return;
    this.#isEdited = false;
    this.input.ariaInvalid = null;
    const text = this.input.value.trim();
    if (text === this.#stored && !this.#saving) return;
    this.#beforeEdit ??= this.#stored;
    const saving = this.#save(text);
    this.#saving = saving;
    const isSaved = await saving;
    if (this.#saving !== saving) return;
    this.#saving = null;
    this.#isEdited ||= !isSaved;
    this.input.ariaInvalid = isSaved ? null : "true";
    this.show(this.#stored);
  }

  cancel() {
    this.input.value = this.#beforeEdit ?? this.#stored;
    this.#isEdited = true;
  }

  /** For when the field is about to show another episode. */
  forget() {
    [this.#isEdited, this.#saving, this.input.ariaInvalid] = [false, null, null];
  }
}

addEventListener("pagehide", () => {
  Turns.isPageClosing = true;
  Field.focused()?.commit();
});
addEventListener("pageshow", () => {
  Turns.isPageClosing = false;
});
