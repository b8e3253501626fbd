"use strict";

const { deepEqual, equal, match } = require("node:assert/strict");
const { test } = require("node:test");
const { idle, recording, row, topic } = require("./rules.js");

const banner = (news, rows = []) => bannerOf(news, { ageS: 0, resetS: 5, rows });
const strip = (news) => troublesOf(news).map(({ text }) => text);

const TROUBLES = {
  "cam IS SILENT": [{}, { silent: ["cam"] }],
  "2 TOPICS ARE SILENT": [{}, { silent: ["cam", "arm"] }],
  "DISK FULL": [{ disk_full: true, minutes_left: 0 }, {}],
  "DISK NEARLY FULL": [{ minutes_left: 2 }, {}],
};

for (const [word, [status, news]] of Object.entries(TROUBLES)) {
  test(`${word} replaces READY and RESET, and a start then buzzes`, () => {
    for (const idle_s of [null, 1]) {
      const shown = banner(idle(status, { ...news, idle_s }));
      deepEqual([shown.look, shown.word], ["trouble", word]);
    }
    equal(tuneOf(idle(), idle(status, news)), "trouble");
    equal(tuneOf(idle(status, news), idle(status, news)), null);
    equal(tuneOf(idle(status, news), recording(2, status, news)), "trouble");
    equal(banner(recording(2, status, news)).word, "RECORDING");
  });
}

test("a healthy recorder is ready, counts down and sounds its start and stop", () => {
  deepEqual([banner(idle()).word, banner(idle({}, { idle_s: 1.5 })).clock], ["READY", "4"]);
  deepEqual([tuneOf(idle(), recording(1)), tuneOf(recording(1), idle())], ["start", "stop"]);
});

test("a silent topic that is required says that no take can start", () => {
  const news = idle({ topics: { cam: topic({ blocks_start: true }) } }, { silent: ["cam"] });
  deepEqual(strip(news), ["Silent: cam, so no take can start"]);
});

test("only a recorder that is ready invites a first take", () => {
  const details = [false, true].map((disk_full) => banner(idle({ last: null, disk_full })).detail);
  deepEqual(details, ["Press Space to start a take.", ""]);
});

test("errors and warnings leave the strip", () => {
  const status = { error: "refused", warning: "lost" };
  deepEqual(strip(idle(status, { error_age_s: 2, idle_s: 2 })), ["refused", "lost"]);
  deepEqual(strip(idle(status, { error_age_s: 20, idle_s: 20 })), []);
});

test("the line about the last take says what is so now", () => {
  const at = (place) => idle({}, { last: { name: "episode_000001.mcap", place } });
  const relabelled = row({ outcome: "failure", verdict: "unfit", reason: "Frozen." });
  equal(banner(at("kept"), [relabelled]).detail, "Episode 1: failure, unfit. Frozen");
  equal(banner(at("discarded"), [relabelled]).detail, "Episode 1: discarded");
  equal(banner(at("gone")).detail, "Episode 1: no longer in the folder");
  const empty = idle({ episode: null, no_episode: "no message arrived" }, { idle_s: 1 });
  equal(banner(empty).detail, "The last start saved nothing. Episode 1: success");
  deepEqual(strip(empty), ["no message arrived"]);
});

test("a take that ends by itself buzzes and says why", () => {
  const ended = idle({ last: { episode: 1, outcome: null, reason: "MAX_EPISODE_S=3 was reached" } });
  const rows = [row({ verdict: "unfit", reason: "Frozen." })];
  match(banner(ended, rows).detail, /unfit. It ended by itself: MAX_EPISODE_S=3 was reached. Frozen/);
  equal(tuneOf(recording(1), ended), "trouble");
});

test("only successes of the task that are not unfit count towards the target", () => {
  const verdicts = ["fit", "doubtful", null, "unfit"].map((verdict) => row({ task: "a", outcome: "success", verdict }));
  const rows = [...verdicts, row({ task: "b", outcome: "success" }), row({ task: "a" })];
  deepEqual(progressOf(rows, "a"), { successes: 3, unfit: 1, failures: 0, unlabelled: 1 });
});
