"use strict";

const { deepEqual, equal, match } = require("node:assert/strict");
const { test } = require("node:test");
const { idle, recording } = require("./rules.js");

/** A page that has shown this news for a long time. */
function showing(news) {
  const presses = new Presses();
  presses.hear(news, -60_000);
  return presses;
}

const sent = (order) => order && Presses.commandOf(order);
const REFUSED = idle({ starts: 2, no_episode: "cannot start a take" });

test("a whole take is pressed before the first answer, and each press reaches it", () => {
  const presses = showing(idle());
  const buttons = ["toggle", "mark", "mark", "intervene", "intervene", "toggle", "success"];
  const [start, ...others] = buttons.map((button, index) => presses.press(button, index * 200, ["reach", "grasp"]));
  presses.answered(start, { episode: 2, news: recording(2) }, 2000);
  deepEqual(others.map(sent), [
    { op: "mark", text: "reach" },
    { op: "mark", text: "grasp" },
    { op: "intervene", on: true },
    { op: "intervene", on: false },
    { op: "stop", episode: 2 },
    { op: "label", outcome: "success", episode: 2 },
  ]);
});

test("while another program has taken over, I asks for the intervention and does not end it", () => {
  const press = (overruled) => sent(showing(recording(2, { intervening: true, overruled })).press("intervene", 0));
  deepEqual([press(true).on, press(false).on], [true, false]);
});

test("what was pressed behind a start that is then refused is not sent", () => {
  const presses = showing(idle());
  const [start, discard] = [presses.press("toggle", 0), presses.press("discard", 200)];
  presses.answered(start, null, 300);
  equal(sent(discard), null);
});

for (const button of ["toggle", "mark", "intervene", "discard"]) {
  test(`a bouncing pedal presses ${button} once`, () => {
    const presses = showing(recording(2));
    const orders = [0, 60, 120, 180].map((at) => presses.press(button, at));
    deepEqual(orders.map(Boolean), [true, false, false, false]);
  });
}

test("a double tap on Stop starts nothing, however slow the answer or the page", () => {
  const presses = showing(recording(2));
  const stop = presses.press("toggle", 0);
  equal(presses.toggleLabel(), "Stopping…");
  equal(presses.press("toggle", 2000), null);
  presses.answered(stop, { episode: 2, news: idle() }, 3000);
  equal(presses.press("toggle", 2500), null, "made before the answer, and handled after it");
  equal(presses.press("toggle", 3300), null);
  deepEqual(sent(presses.press("toggle", 3700)), { op: "start" });
});

test("no start waits behind a label for room on the disk", () => {
  const presses = showing(idle({ disk_full: true }));
  const label = presses.press("success", 0);
  equal(presses.press("toggle", 1000), null);
  presses.answered(label, null, 8000);
  deepEqual(sent(presses.press("toggle", 9000)), { op: "start" }, "which the recorder refuses at once");
});

test("Start follows an outcome at once", () => {
  const presses = showing(recording(2));
  presses.press("success", 0);
  deepEqual(sent(presses.press("toggle", 200)), { op: "start" });
});

test("just after a take has ended by itself, Stop starts nothing and an outcome still reaches it", () => {
  const presses = showing(recording(1));
  presses.hear(idle(), 0);
  equal(presses.press("toggle", 900), null);
  deepEqual(sent(presses.press("failure", 1000)), { op: "label", outcome: "failure", episode: 1 });
  equal(presses.isUsable("toggle", 1600), true);
});

test("a press that was meant for the last take does not end one that someone else has just begun", () => {
  const presses = showing(idle());
  presses.hear(recording(2), 0);
  equal(presses.press("discard", -20), null);
  deepEqual(sent(presses.press("discard", 1000)), { op: "discard", episode: 2 });
});

test("after a start that saved nothing, the take before needs a second press of the same button", () => {
  const presses = showing(REFUSED);
  equal(presses.press("discard", 0), null);
  match(presses.question(0), /discard Episode 1/);
  equal(presses.press("discard", 60), null, "a bounce");
  equal(presses.press("failure", 1000), null, "another button");
  equal(presses.question(7000), null);
  equal(presses.press("failure", 7000), null, "too late");
  const order = presses.press("failure", 8000);
  deepEqual(sent(order), { op: "label", outcome: "failure", episode: 1 });
  presses.answered(order, { episode: 1, news: REFUSED }, 8100);
  presses.hear(idle({ starts: 3, no_episode: "again" }), 9000);
  equal(presses.press("failure", 9500), null);
});

test("a take that is discarded or gone takes no label, and a lost recorder no press", () => {
  for (const place of ["discarded", "gone"]) equal(showing(idle({}, { last: { place } })).press("success", 0), null);
  equal(showing({ status: null }).press("toggle", 0), null);
});
