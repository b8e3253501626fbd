// Shows the screen that the address names, and keeps the list of episodes fresh.
"use strict";

const REFRESH_MS = 1500;
const REFRESH_WHILE_CHECKING_MS = 600;
const CLOCK_MS = 100;

/** @type {PageScreen | null} */
let currentScreen = null;

/** @returns {"record" | "review" | "overview"} */
function tabInAddress() {
  const tab = Address.get("screen");
  return (tab === "record" && !REPORT) || tab === "overview" ? tab : "review";
}

/** @returns {PageScreen} */
function screenInAddress() {
  const tab = tabInAddress();
  if (tab === "record") return RecordScreen;
  if (Address.get("episode") !== null) return EpisodeScreen;
  return tab === "overview" ? OverviewScreen : ListScreen;
}

function showScreen() {
  const { listing } = Library;
  if (!listing) return;
  const wanted = screenInAddress();
  if (wanted !== currentScreen) {
    releaseFocus();
    currentScreen?.leave?.();
    if (currentScreen) currentScreen.element.hidden = true;
    currentScreen = wanted;
    wanted.element.hidden = false;
    $("selection").hidden = wanted !== ListScreen && wanted !== OverviewScreen;
    Recorder.askForCameras();
    Recorder.showElsewhere();
  }
  document.title = `${listing.title} · hex-flow-data`;
  document.body.classList.toggle("read-only", listing.read_only);
  $("title").textContent = listing.title;
  $("read-only").hidden = !listing.read_only;
  $("to-record").hidden = Boolean(REPORT);
  for (const screen of /** @type {const} */ (["record", "review", "overview"])) {
    const href = Address.with({ screen, ...(screen === "record" ? {} : EpisodeScreen.addressOf(null)) });
    Object.assign($(`to-${screen}`), { href, ariaCurrent: String(screen === tabInAddress()) });
  }
  const tasks = [...new Set(Library.rows.flatMap((row) => row.task ?? []))];
  renderIfChanged($("known-tasks"), tasks, () => tasks.map((value) => make("option", { value })));
  showText($("robot-problem"), listing.robot_problem);
  showQuestions(listing);
  wanted.show(listing);
}

/**
 * They are shown while recording too, since an answer is cheapest while the desk is still set up.
 * @param {Listing} listing
 */
function showQuestions({ questions }) {
  $("questions").hidden = !questions.length;
  showText($("questions-title"), `${counted(questions.length, "open question")} about the robot`);
  showText($("first-question"), `: ${questions[0]}`);
  renderIfChanged($("question-list"), questions, () => questions.map((text) => make("li", {}, text)));
}

async function keepFresh() {
  for (;;) {
    showText($("problem"), await Library.refresh().then(() => Library.listing?.problem, messageOf));
    do await sleep(Library.rows.some((row) => !row.verdict) ? REFRESH_WHILE_CHECKING_MS : REFRESH_MS);
    while (document.hidden);
  }
}

async function start() {
  listenToKeys();
  addEventListener("hashchange", () => {
    showScreen();
    Player.followAddress();
  });
  if (REPORT) return Library.refresh();
  Sounds.listen();
  Session.listen();
  if (!location.hash) {
    /** @type {News | null} */
    const news = await request("api/recorder").catch(() => null);
    Address.note({ screen: news?.status || news?.is_expected ? "record" : "review" });
  }
  Recorder.connect();
  setInterval(() => currentScreen === RecordScreen && RecordScreen.showState(), CLOCK_MS);
  keepFresh();
}

start();
