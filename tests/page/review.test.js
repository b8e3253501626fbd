"use strict";

const { deepEqual, equal } = require("node:assert/strict");
const { test } = require("node:test");
const { row } = require("./rules.js");

const press = (key, more = {}) => ({ key, ctrlKey: false, altKey: false, getModifierState: () => false, ...more });

test("a key is a shortcut only where it would not be typed", () => {
  const routes = (key) => ["page", "field", "menu", "dialog"].map((focus) => routeOf(press(key), focus));
  for (const key of ["u", "2", " ", "ArrowDown"]) deepEqual(routes(key), ["shortcut", "browser", "browser", "browser"]);
  deepEqual(routes("PageDown"), ["shortcut", "shortcut", "shortcut", "shortcut"]);
  deepEqual(routes("Escape"), ["shortcut", "cancel", "cancel", "browser"]);
  deepEqual(routes("Enter"), ["shortcut", "save", "browser", "browser"]);
});

test("an input method and the browser keep their keys, and AltGr types", () => {
  for (const key of ["Enter", "Escape", "PageDown"])
    equal(routeOf(press(key, { isComposing: true }), "field"), "browser");
  equal(routeOf(press("r", { ctrlKey: true }), "page"), "browser");
  equal(routeOf(press("[", { ctrlKey: true, altKey: true }), "page"), "shortcut");
});

test("a key that comes again at once is a bounce, and hands that rest for long are away", () => {
  const hands = new Hands();
  const bounces = (key, at) => hands.note(key, at) ?? hands.isBouncing;
  deepEqual(
    [0, 60, 180, 400].map((at) => bounces("d", at)),
    [false, true, true, false],
  );
  equal(bounces("u", 410), false);
  deepEqual(
    [1000, 6000].map((now) => hands.areAway(now)),
    [false, true],
  );
});

test("no sample is current before a stream begins, in its gap, or after it ends", () => {
  const stream = { t: [1, 1.1, 3, 3.1], gaps: [[1.1, 3]], reach_s: 0.25 };
  const absences = (samples) => [0, 0.9, 1.11, 2, 3.2, 4].map((time) => sampleAt(samples, time).absence);
  deepEqual(absences(stream), ["not begun", null, null, "gap", null, "ended"]);
  deepEqual(absences({ ...stream, holds: true }), ["not begun", "not begun", null, null, null, null]);
  deepEqual(silencesOf(stream, 3.2).flat(), [1.1, 3, 0, 1]);
});

const selected = (rows, address) => rows.filter(selectionOf(rows, new URLSearchParams(address)));

test("search finds whole words, and any part of a text that has no spaces", () => {
  const tasks = ["把红色的cup放到盘子里", "コップに水を注ぐ", "เทน้ำใส่แก้ว", "an unsuccessful pour"];
  const rows = tasks.map((task) => row({ task }));
  const found = (search) => selected(rows, { search }).map(({ task }) => tasks.indexOf(task));
  const searches = ["盘子", "红色 cup", "水", "แก้ว", "POUR", "success", "蓝色"];
  deepEqual(searches.map(found), [[0], [0], [1], [2], [3], [], []]);
});

test("a range includes its ends, and no episode without a number", () => {
  const values = ["-0.5", "0", "1e-1", "2", "many", undefined];
  const rows = values.map((x) => row({ conditions: x ? { x } : {} }));
  const within = (address) => selected(rows, address).map(({ conditions }) => conditions.x);
  deepEqual(within("min.x=0&max.x=0.1"), ["0", "1e-1"]);
  deepEqual(within("max.x=0"), ["-0.5", "0"]);
});

test("the export command leaves out the episodes at which it would stop, where the format has rows", () => {
  const usual = { verdict: "fit", shape: "a", stop: null, modes: { ctrl: "pos" } };
  const odd = [{ shape: "b" }, {}, { modes: {} }, { modes: { ctrl: "mit" } }, { stop: "a long hold" }, { shape: null }];
  const episodes = odd.map((entries, index) => row({ ...usual, ...entries, path: `${index}.mcap` }));
  const listing = { episodes, sources: ["takes"], sources_are_exact: true, row_formats: ["zarr"], robot_file: "r.yml" };
  const command = (format) => exportOf(listing, new URLSearchParams(), format).command;
  equal(command("zarr"), "hex-flow-data export 1.mcap 2.mcap 5.mcap dataset --format zarr --robot r.yml");
  equal(command("mcap"), "hex-flow-data export takes dataset --format mcap --robot r.yml");
});
