// Polls the state and joins the parts of the page.

import { describe, drawActivity } from "./activity.js";
import { $, request, write } from "./dom.js";
import { followLanguage, hasEdits, loadSettings, startSettings } from "./settings.js";
import { drawSupervisor, startSupervisor } from "./supervisor.js";
import { loadWords, say, switchLanguage, translate } from "./words.js";

let state = null;
let offline = false;

function draw() {
  const problem = offline ? say("offline") : state?.problem && say("broken", state);
  write($("#problem"), problem ?? "");
  $("#problem").hidden = !problem;
  if (!state) return;
  drawActivity(state);
  drawSupervisor(state);
  document.title = state.mode === "alert" ? `● ${describe(state.recent[0])}` : "stallguard";
}

function refresh(route = "state.json", body = undefined) {
  return request(route, body)
    .then(
      (reply) => ([state, offline] = [reply, false]),
      () => ([state, offline] = [state && { ...state, mode: "idle", running: [] }, true]),
    )
    .then(draw);
}

function poll() {
  refresh().finally(() => setTimeout(poll, document.hidden ? 3000 : 1000));
}

function showView() {
  const view = location.hash === "#settings" ? "settings" : "activity";
  for (const link of document.querySelectorAll("nav a")) {
    const current = link.hash === `#${view}`;
    link.setAttribute("aria-current", current && "page");
    $(`${link.hash}-view`).hidden = !current;
  }
  if (view === "settings" && !hasEdits()) loadSettings();
}

loadWords().then(() => {
  translate();
  startSupervisor();
  startSettings(() => refresh());
  $("#language").onclick = () => {
    switchLanguage();
    followLanguage();
    draw();
  };
  $("#bubble").onclick = $("#acknowledge").onclick = () =>
    refresh(`ack?seen=${state.recent[0].id}`, {});
  $("#reveal").onclick = () =>
    request("config.json", { supervisor: { show: true } })
      .then(showView)
      .finally(refresh);
  addEventListener("hashchange", showView);
  showView();
  poll();
});
