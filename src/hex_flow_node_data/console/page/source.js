// Where episodes come from: the console's server, or the files of a report. No other script knows which.
"use strict";

/** The server's answer, or an error with its one line. With a `body` it is a POST. */
async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, body ? post : {}).catch(() => {
    throw new Error("The console does not answer. Is hex-flow-data console still running?");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.status === 204 ? null : response.json();
}

const episodeUrl = (what, row, more = {}) => `api/${what}?${new URLSearchParams({ episode: row.id, ...more })}`;

const ServedSource = {
  /** Null if nothing has changed since that version. */
  listing: (version) => request(`api/episodes?since=${version ?? ""}`),
  playback: (row) => request(episodeUrl("playback", row)),
  findings: (row) => request(episodeUrl("findings", row)),
  thumbnailUrl: (row) => episodeUrl("thumbnail", row),
  frameUrl: (row, camera, index) => episodeUrl("frame", row, { camera: camera.name, number: camera.numbers[index] }),
};

const ReportSource = {
  listing: async () => REPORT.listing,
  findings: async (row) => REPORT.findings[row.id],
  thumbnailUrl: (row) => `episodes/${row.id}.jpg`,
  frameUrl: (row, camera, index) => `data:image/jpeg;base64,${camera.pictures[index]}`,

  /** A page on disk may not fetch a file, but it may run one. That script leaves its data on its own element. */
  playback: (row) =>
    new Promise((resolve, reject) => {
      const script = make("script", { src: `episodes/${row.id}.js` });
      script.onload = () => resolve(script.playback);
      script.onerror = () => reject(new Error(`The report's file episodes/${row.id}.js is missing.`));
      document.head.append(script);
      script.remove();
    }),
};

const Source = REPORT ? ReportSource : ServedSource;

/** The episodes as last heard of. Its entries are those of `Listing` in rows.py. */
const Library = {
  listing: null,
  rows: [],
  find: (name) => Library.rows.find((row) => row.name === name),

  take(listing) {
    if (!listing) return;
    Object.assign(Library, { listing, rows: listing.episodes });
    showScreen();
  },

  /** One request at a time, so that a listing from before a change cannot arrive after it. */
  queue: Promise.resolve(),
  inTurn(work) {
    const result = Library.queue.then(work);
    Library.queue = result.catch(() => {});
    return result;
  },

  refresh: () => Library.inTurn(async () => Library.take(await Source.listing(Library.listing?.version))),
};
