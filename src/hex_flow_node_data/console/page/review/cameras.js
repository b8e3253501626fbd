// The recorded cameras: each shows its frame that is nearest to the cursor.
"use strict";

/** What covers a picture that is not of the cursor's moment. */
const ABSENCES = { "not begun": "no frame yet", gap: "no frame at the cursor", ended: "this camera has ended" };

class CameraView {
  wanted = -1; // the index of a frame
  shown = -1;
  isLoading = false;
  failed = false;
  absence = "";

  /**
   * @param {Row} row
   * @param {CameraFrames} camera
   */
  constructor(row, camera) {
    this.row = row;
    this.camera = camera;
    this.picture = make("img", { alt: "" });
    this.caption = make("figcaption", {}, camera.name);
    this.element = make("figure", {}, this.picture, this.caption);
  }

  /** @param {number} time */
  show(time) {
    const { index, absence } = sampleAt(this.camera, time);
    [this.wanted, this.absence] = [index, absence ? ABSENCES[absence] : ""];
    if (this.shown >= 0) this.showCaption();
    if (!this.isLoading) this.load();
  }

  /** One request at a time, always for the newest wish, so that a fast drag builds up no queue. */
  async load() {
    this.isLoading = true;
    while (this.shown !== this.wanted) {
      const index = this.wanted;
      const picture = make("img", { alt: "" });
      this.failed = await new Promise((resolve) => {
        picture.onload = () => resolve(false);
        picture.onerror = () => resolve(true);
        picture.src = Source.frameUrl(this.row, this.camera, index);
      });
      this.picture.replaceWith(picture);
      this.picture = picture;
      this.shown = index;
      this.showCaption();
    }
    this.isLoading = false;
  }

  showCaption() {
    const { name, numbers, count, t } = this.camera;
    const sample = t.length < count && `${t.length} of ${count} kept`;
    const frame = `frame ${numbers[this.shown]} at ${t[this.shown].toFixed(2)} s`;
    this.caption.textContent = [name, frame, sample].filter(Boolean).join(" · ");
    this.element.dataset.remark = this.failed ? "cannot be shown" : this.absence;
  }
}

const Cameras = {
  /** @type {CameraView[]} */
  views: [],

  /**
   * @param {Row} row
   * @param {CameraFrames[]} cameras
   */
  open(row, cameras) {
    Cameras.views = cameras.map((camera) => new CameraView(row, camera));
    $("cameras").replaceChildren(...Cameras.views.map((view) => view.element));
    arrangeCameras($("cameras"));
  },

  /** @param {number} time */
  show(time) {
    for (const view of Cameras.views) view.show(time);
  },
};

new ResizeObserver(() => arrangeCameras($("cameras"))).observe($("cameras"));
