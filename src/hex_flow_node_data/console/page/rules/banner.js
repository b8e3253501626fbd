// What the page says of the recorder, and how it sounds.
"use strict";

/**
 * @typedef {{kind: string, text: string, headline?: string}} Trouble with a headline, it would spoil the next take too
 * @typedef {{look: string, word: string, detail: string, clock?: string}} Banner
 * @typedef {"start" | "stop" | "mark" | "ready" | "trouble"} Tune
 */

const LOW_DISK_MINUTES = 5;
const FRESH_S = 15; // for how long something that went wrong once is shown

/** @param {number} seconds */
const minutesAndSeconds = (seconds) =>
  `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;

/**
 * The gravest first.
 * @param {News | null} news
 * @returns {Trouble[]}
 */
function troublesOf(news) {
  if (!news?.status) return [];
  const { status, silent } = news;
  const isRecording = status.state === "recording";
  const isTakeFresh = isRecording || (news.idle_s ?? Infinity) < FRESH_S;
  const error = (news.error_age_s ?? Infinity) < FRESH_S ? status.error : isTakeFresh && status.no_episode;
  const topics = Object.entries(status.topics);
  const losing = topics.filter(([, topic]) => topic.dropped || topic.malformed).map(([name]) => name);
  const refusal = topics.some(([, topic]) => topic.blocks_start) && !isRecording ? ", so no take can start" : "";
  const troubles = [
    status.disk_full && { kind: "full", headline: "DISK FULL", text: "The disk is full, so no take can start" },
    silent.length > 0 && {
      kind: `silent ${silent}`,
      headline: silent.length === 1 ? `${silent[0]} IS SILENT` : `${silent.length} TOPICS ARE SILENT`,
      text: `Silent: ${silent.join(", ")}${refusal}`,
    },
    !status.disk_full &&
      (status.minutes_left ?? Infinity) < LOW_DISK_MINUTES && {
        kind: "filling",
        headline: "DISK NEARLY FULL",
        text: `The disk has room for ${status.minutes_left} min`,
      },
    error && { kind: `error ${error}`, text: error },
    isTakeFresh && status.warning && { kind: "warning", text: status.warning },
    isRecording && losing.length > 0 && { kind: "losing", text: `Losing messages of ${losing.join(", ")}` },
  ];
  return troubles.flatMap((trouble) => trouble || []);
}

/**
 * What became of the last take. The list knows of later changes to it, which the recorder does not.
 * @param {Status} status
 * @param {LastEpisode | null} last
 * @param {Row[]} rows
 */
function lastTakeText(status, last, rows) {
  const sentences = status.no_episode ? ["The last start saved nothing"] : [];
  if (status.last && last) {
    const row = rows.find(({ name }) => name === last.name);
    const kept = [(row ?? status.last).outcome ?? "no outcome yet", row?.verdict].filter(Boolean).join(", ");
    const fate = { saving: "saving", kept, discarded: "discarded", gone: "no longer in the folder" }[last.place];
    sentences.push(`Episode ${status.last.episode}: ${fate}`);
    if (status.last.reason) sentences.push(`It ended by itself: ${status.last.reason}`);
    if (last.place === "kept" && row?.verdict && row.verdict !== "fit") sentences.push(row.reason);
  }
  return sentences.map((text) => text.replace(/\.$/, "")).join(". ");
}

/**
 * @param {News | null | undefined} news undefined before the console's first word, and null once it is lost
 * @param {{ageS: number, resetS: number, rows: Row[]}} page `ageS` is the age of the news
 * @returns {Banner}
 */
function bannerOf(news, { ageS, resetS, rows }) {
  if (news === undefined) return { look: "", word: "CONNECTING", detail: "" };
  if (news === null) {
    const detail = "hex-flow-data console does not answer. A take may still be running.";
    return { look: "trouble", word: "NO CONSOLE", detail };
  }
  const { status, absence } = news;
  if (!status && news.was_heard) return { look: "trouble", word: "RECORDER LOST", detail: absence };
  if (!status) return { look: "", word: "NO RECORDER", detail: absence };
  if (status.state === "recording") {
    const facts = [`Episode ${status.episode}`, status.task, status.subtask, status.intervening && "INTERVENTION"];
    const clock = minutesAndSeconds(status.elapsed_s + ageS);
    return { look: "recording", word: "RECORDING", detail: facts.filter(Boolean).join(" · "), clock };
  }
  const leftS = resetS - (news.idle_s ?? Infinity) - ageS;
  const rest = { detail: lastTakeText(status, news.last, rows), clock: leftS > 0 ? `${Math.ceil(leftS)}` : "" };
  const headline = troublesOf(news)[0]?.headline;
  if (headline) return { look: "trouble", word: headline, ...rest };
  rest.detail ||= "Press Space to start a take.";
  return leftS > 0 ? { look: "resetting", word: "RESET", ...rest } : { look: "ready", word: "READY", ...rest };
}

/**
 * Sounds follow the recorder's state, so a take that is started by any other means is heard too.
 * @param {News | null} before
 * @param {News | null} news
 * @returns {Tune | null}
 */
function tuneOf(before, news) {
  const [was, is] = [before?.status, news?.status];
  const [known, troubles] = [troublesOf(before).map(({ kind }) => kind), troublesOf(news)];
  if ((was && !is) || troubles.some(({ kind }) => !known.includes(kind))) return "trouble";
  if (!was || !is) return null;
  if (is.no_episode && is.starts !== was.starts) return "trouble";
  if (is.state !== was.state) {
    if (is.state === "recording") return troubles.some(({ headline }) => headline) ? "trouble" : "start";
    return is.last?.reason && is.last.episode === was.episode ? "trouble" : "stop";
  }
  return is.marks !== was.marks || is.intervening !== was.intervening ? "mark" : null;
}
