// Shows the screen that the address names, hands it the keys, and keeps the list of episodes fresh.
"use strict";

const REFRESH_MS = 1500;
const REFRESH_WHILE_CHECKING_MS = 600;
const CLOCK_MS = 200;
const KEY_NAMES = { " ": "Space", ArrowLeft: "←", ArrowRight: "→", Escape: "Esc" };

let currentScreen = null;

function showScreen() {
  const { listing } = Library;
  if (!listing) return;
  const isRecord = !REPORT && Address.get("screen") === "record";
  const wanted = isRecord ? RecordScreen : Address.get("episode") === null ? ListScreen : EpisodeScreen;
  if (wanted !== currentScreen) {
    currentScreen?.leave();
    if (currentScreen) currentScreen.element.hidden = true;
    currentScreen = wanted;
    wanted.element.hidden = false;
    Recorder.askForCameras();
  }
  document.title = `${listing.title} · hex-flow-data`;
  document.body.classList.toggle("read-only", listing.read_only);
  $("title").textContent = listing.title;
  $("read-only").hidden = !listing.read_only;
  Object.assign($("to-record"), {
    href: Address.with({ screen: "record" }),
    ariaCurrent: isRecord,
    hidden: Boolean(REPORT),
  });
  Object.assign($("to-review"), {
    href: Address.with({ screen: "review", ...EpisodeScreen.addressOf(null) }),
    ariaCurrent: !isRecord,
  });
  const tasks = [...new Set(Library.rows.map((row) => row.task).filter(Boolean))];
  renderIfChanged($("known-tasks"), tasks, () => tasks.map((value) => make("option", { value })));
  wanted.show();
}

const usableKeys = () => (currentScreen?.keys ?? []).filter((key) => !(key.writes && Library.listing.read_only));

function showKeys() {
  const name = (key) => make("kbd", {}, KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key));
  const lines = usableKeys().flatMap(({ keys, does }) => [
    make("dt", {}, ...keys.flatMap((key) => [name(key), " "])),
    make("dd", {}, does),
  ]);
  $("keys")
    .querySelector("dl")
    .replaceChildren(...lines);
  $("keys").showModal();
}

function handleKey(event) {
  // AltGr, which some keyboards need for [ and ], may come as Ctrl and Alt.
  const isShortcut = event.metaKey || (event.ctrlKey !== event.altKey && !event.getModifierState("AltGraph"));
  if (isShortcut || $("keys").open) return;
  // Page Down types nothing, so a pedal that sends it works even if the focus was left in a field.
  if (event.target.matches("input") && event.key !== "PageDown") {
    if (["Enter", "Escape"].includes(event.key)) event.target.blur();
    return;
  }
  if (event.key === "?") return showKeys();
  const pressed = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const key = usableKeys().find(({ keys }) => keys.includes(pressed));
  if (!key || (key.when && !key.when())) return;
  event.preventDefault();
  if (event.target.matches("button")) event.target.blur(); // or Space would also press it
  if (!event.repeat || key.repeats) key.run(event); // a pedal that is held down must act once
}

async function keepFresh() {
  for (;;) {
    const problem = await Library.refresh().then(
      () => Library.listing.problem,
      (error) => error.message,
    );
    Object.assign($("problem"), { textContent: problem ?? "", hidden: !problem });
    do await sleep(Library.rows.some((row) => !row.verdict) ? REFRESH_WHILE_CHECKING_MS : REFRESH_MS);
    while (document.hidden);
  }
}

async function start() {
  $("show-keys").onclick = showKeys;
  addEventListener("hashchange", showScreen);
  addEventListener("keydown", handleKey);
  if (REPORT) return Library.refresh();
  for (const type of ["click", "keydown"]) addEventListener(type, Sounds.allow, { capture: true });
  addEventListener("storage", loadSession);
  loadSession();
  if (!location.hash) {
    const news = await request("api/recorder").catch(() => null);
    Address.note({ screen: news?.status || news?.is_expected ? "record" : "review" });
  }
  Recorder.connect();
  setInterval(() => currentScreen === RecordScreen && RecordScreen.showState(), CLOCK_MS);
  keepFresh();
}

start();
