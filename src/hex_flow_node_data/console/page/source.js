// Where episodes come from: the console's server, or the files of a report. No other script knows which.
"use strict";

/** A request that was overtaken by another change, so that repeating it would not help. */
class ConflictError extends Error {}

/**
 * The server's answer, or an error with its one line. With a `body` it is a POST.
 * @param {string} path
 * @param {object} [body]
 */
async function request(path, body) {
  const headers = { "Content-Type": "application/json" };
  const post = { method: "POST", headers, body: JSON.stringify(body), keepalive: Turns.isPageClosing };
  const response = await fetch(path, body ? post : {}).catch(() => {
    throw new Error("The console does not answer. Is hex-flow-data console still running?");
  });
  if (!response.ok) throw new (response.status === 409 ? ConflictError : Error)(await response.text());
  return response.status === 204 ? null : response.json();
}

/** @type {(what: string, row: {id: string}, more?: Record<string, string>) => string} */
const episodeUrl = (what, row, more = {}) => `api/${what}?${new URLSearchParams({ episode: row.id, ...more })}`;

/** @type {EpisodeSource} */
const ServedSource = {
  listing: (version) => request(`api/episodes?since=${version}`),
  playback: (row) => request(episodeUrl("playback", row)),
  findings: (row) => request(episodeUrl("findings", row)),
  motions: (rows) => request("api/motions", { episodes: rows.map((row) => row.id) }),
  thumbnailUrl: (row) => episodeUrl("thumbnail", row),
  endUrl: (row, camera, end) => episodeUrl(end, row, { camera, trim: String(row.trim) }),
  frameUrl: (row, { name, numbers }, index) => episodeUrl("frame", row, { camera: name, number: `${numbers[index]}` }),
};

/**
 * A page on disk may not fetch a file, but it may run one. That script leaves its data on its own element.
 * @param {string} path
 */
function loadFromReport(path) {
  return new Promise((resolve, reject) => {
    const script = make("script", { src: path });
    script.onload = () => resolve(Reflect.get(script, "data"));
    script.onerror = () => reject(new Error(`The report's file ${path} is missing.`));
    document.head.append(script);
    script.remove();
  });
}

/** @type {(report: NonNullable<typeof REPORT>) => EpisodeSource} */
const reportSource = (report) => ({
  listing: async () => report.listing,
  playback: (row) => loadFromReport(`episodes/${row.id}.js`),
  findings: async (row) => report.findings[Number(row.id)],
  motions: () => loadFromReport("motions.js"),
  thumbnailUrl: (row) => `episodes/${row.id}.jpg`,
  endUrl: (row, camera, end) => `episodes/${row.id}.${row.cameras.indexOf(camera)}.${end}.jpg`,
  frameUrl: (_, camera, index) => `data:image/jpeg;base64,${camera.pictures[index]}`,
});

const Source = REPORT ? reportSource(REPORT) : ServedSource;

/** The episodes as last heard of. */
const Library = {
  /** @type {Listing | null} */
  listing: null,
  /** @type {Row[]} */
  rows: [],
  turns: new Turns(), // one request at a time, so that a listing from before a change cannot arrive after it

  /** @type {(name: string | null) => Row | undefined} */
  find: (name) => Library.rows.find((row) => row.name === name),

  /** @param {Listing | null} listing */
  take(listing) {
    if (!listing) return;
    [Library.listing, Library.rows] = [listing, listing.episodes];
    showScreen();
  },

  /** @returns {Promise<void>} */
  refresh: () => Library.turns.take(async () => Library.take(await Source.listing(Library.listing?.version ?? ""))),
};
