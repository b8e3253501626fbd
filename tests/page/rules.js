// The page's rules, loaded into one scope as a browser does, and news and rows to give them.
"use strict";

const { readdirSync, readFileSync } = require("node:fs");
const { join } = require("node:path");
const { runInThisContext } = require("node:vm");

const FOLDER = join(__dirname, "../../src/hex_flow_node_data/console/page/rules");
for (const name of readdirSync(FOLDER)) runInThisContext(readFileSync(join(FOLDER, name), "utf8"), name);

const topic = (entries) => ({ dropped: 0, malformed: 0, blocks_start: false, ...entries });

/** Of an idle recorder whose last take is episode 1, a success. */
function idle(status = {}, news = {}) {
  const last = { episode: 1, outcome: "success", discarded: false, saved: true, reason: null };
  const usual = { state: "idle", episode: 1, starts: 1, marks: 0, intervening: false, no_episode: null, last };
  return {
    status: { ...usual, topics: { cam: topic() }, minutes_left: null, elapsed_s: 0, ...status },
    last: { name: "episode_000001.mcap", place: "kept" },
    silent: [],
    error_age_s: null,
    idle_s: null,
    was_heard: true,
    ...news,
  };
}

const recording = (episode, status = {}, news = {}) =>
  idle({ state: "recording", episode, starts: episode, ...status }, news);

const row = (entries) => ({ name: "episode_000001.mcap", task: null, outcome: null, conditions: {}, ...entries });

module.exports = { idle, recording, row, topic };
