// The recorded cameras: each shows its frame that is nearest to the cursor.
"use strict";

class CameraView {
  constructor(row, camera) {
    Object.assign(this, { row, camera, wanted: null, shown: null, loading: false });
    this.picture = make("img", { alt: "" });
    this.caption = make("figcaption", {}, camera.name);
    this.element = make("figure", {}, this.picture, this.caption);
  }

  show(time) {
    const { t, gaps } = this.camera;
    this.wanted = nearestIndex(t, time);
    this.inGap = gaps.some(([from, to]) => from < time && time < to);
    if (this.wanted === this.shown) this.showCaption();
    else if (!this.loading) this.load();
  }

  /** One request at a time, always for the newest wish, so that a fast drag builds up no queue. */
  async load() {
    this.loading = true;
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
    this.loading = false;
  }

  showCaption() {
    const { name, numbers, count, t } = this.camera;
    const remark = this.failed ? "cannot be shown" : this.inGap && "no frame at the cursor";
    const sample = t.length < count && `${t.length} of ${count} kept`;
    const frame = `frame ${numbers[this.shown]} at ${t[this.shown].toFixed(2)} s`;
    this.caption.textContent = [name, frame, sample, remark].filter(Boolean).join(" · ");
    this.element.className = remark ? "stale" : "";
  }
}

const Cameras = {
  views: [],

  open(row, cameras) {
    Cameras.views = cameras.map((camera) => new CameraView(row, camera));
    $("cameras").replaceChildren(...Cameras.views.map((view) => view.element));
    arrangeCameras($("cameras"));
  },

  show(time) {
    for (const view of Cameras.views) view.show(time);
  },
};

new ResizeObserver(() => arrangeCameras($("cameras"))).observe($("cameras"));
