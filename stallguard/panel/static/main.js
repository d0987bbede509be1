// Polls the state and joins the parts of the page.

import { describe, drawActivity } from "./activity.js";
import { $, write } from "./dom.js";
import { request } from "./request.js";
import { followLanguage, followState, loadSettings, startSettings } from "./settings.js";
import { drawMascot, startMascot } from "./mascot.js";
import { loadWords, moment, say, switchLanguage, translate } from "./words.js";

const POLL_MS = 1000;
const HIDDEN_POLL_MS = 3000;
const FORBIDDEN = 403;

let state = null; // The last that the panel sent.
let failure = null; // Why the last poll failed, if it did.
let firstStart = null;
let newestRequest = 0;

// The word for why stalled downloads are not being stopped, or why the page cannot tell.
function trouble() {
  if (failure) return failure.status === FORBIDDEN ? "replaced" : "offline";
  if (state.problem) return "broken";
  if (!state.enabled) return "off";
  return state.watchDownloads ? null : "unwatched";
}

function drawHeader() {
  const word = trouble();
  if (word) {
    write($("#headline"), say(word));
    write($("#byline"), say(`byline_${word}`));
  } else {
    const count = state.running.length;
    const byline = state.started === firstStart ? "byline" : "byline_restarted";
    write($("#headline"), say(["idle", "watching_one"][count] ?? "watching_many", { count }));
    write($("#byline"), say(byline, { time: moment(state.started) }));
  }
  $("#mascot").classList.toggle("unguarded", Boolean(word));
  const problem = failure?.error ?? state.problem;
  write($("#problem"), problem ?? "");
  $("#problem").hidden = !problem;
}

function draw() {
  if (!state && !failure) return;
  drawHeader();
  if (!state) return;
  // Past events stay true while the panel is away. What is running does not.
  const shown = failure ? { ...state, mode: "idle", running: null } : state;
  drawActivity(shown);
  drawMascot(shown);
  document.title = shown.mode === "alert" ? `● ${describe(shown.alert)}` : "stallguard";
}

function refresh(route = "state.json", body = undefined) {
  const number = ++newestRequest;
  return request(route, body)
    .then(
      (reply) => [reply, null],
      (error) => [state, error],
    )
    .then((result) => {
      if (number !== newestRequest) return; // It may show a moment before a save.
      // A restarted panel numbers its events from 1 again, so the old rows cannot be reused.
      if (result[0]?.started !== state?.started) $("#recent").replaceChildren();
      [state, failure] = result;
      firstStart ??= state?.started;
      draw();
      if (!failure) followState(state);
    });
}

function poll() {
  refresh().finally(() => setTimeout(poll, document.hidden ? HIDDEN_POLL_MS : POLL_MS));
}

function showView() {
  const view = location.hash === "#settings" ? "settings" : "activity";
  for (const link of document.querySelectorAll("nav a")) {
    const current = link.hash === `#${view}`;
    link.setAttribute("aria-current", current && "page");
    $(`${link.hash}-view`).hidden = !current;
  }
  if (view === "settings") loadSettings();
}

loadWords().then(() => {
  translate();
  startMascot();
  startSettings(() => refresh());
  $("#language").onclick = () => {
    switchLanguage();
    followLanguage();
    draw();
    refresh();
  };
  $("#bubble").onclick = $("#acknowledge").onclick = () =>
    refresh(`ack?seen=${state.alert.id}`, {});
  $("#reveal").onclick = () =>
    request("config.json", { supervisor: { show: true } })
      .then(showView, () => {}) // The header shows the cause of a failure.
      .then(() => refresh());
  addEventListener("hashchange", showView);
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  showView();
  poll();
});
