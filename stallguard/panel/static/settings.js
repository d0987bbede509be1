// Loading and saving the settings. A save sends only what was edited, so it undoes nobody's change.

import { $, request, write } from "./dom.js";
import { buildCards } from "./fields.js";
import { language, say, translate } from "./words.js";

let saved = {};
let draft = {};
let status = {};

const isObject = (value) => value?.constructor === Object;

// A JSON Merge Patch, or undefined if nothing differs.
function difference(before, after) {
  if (!isObject(before) || !isObject(after)) {
    return JSON.stringify(before) === JSON.stringify(after) ? undefined : (after ?? null);
  }
  const changes = Object.keys({ ...before, ...after })
    .map((key) => [key, difference(before[key], after[key])])
    .filter(([, change]) => change !== undefined);
  return changes.length ? Object.fromEntries(changes) : undefined;
}

export const hasEdits = () => difference(saved, draft) !== undefined;

function drawStatus(next = status) {
  status = next;
  const { word = hasEdits() && "unsaved", lines = [], tone = "" } = status;
  write($("#saved"), [word && say(word), ...lines].filter(Boolean).join("\n"));
  $("#saved").className = tone;
}

const choose = (id, value) => Object.assign($(`#${id}`), { value }).onchange();

export function followLanguage() {
  if ($("#template-language")) choose("template-language", language);
  drawStatus();
}

function show(form, word) {
  // Rebuilding the form must not lose the user's place in it.
  const focused = document.activeElement.name;
  const chosen = [...document.querySelectorAll(".picker select")].map(({ id, value }) => [
    id,
    value,
  ]);
  saved = form.config;
  draft = structuredClone(saved);
  $("#form").replaceChildren(...buildCards(draft, form));
  for (const [id, value] of chosen) choose(id, value);
  $("#form").elements.namedItem(focused)?.focus();
  translate();
  drawStatus({ word, lines: form.warnings, tone: form.warnings.length ? "warn" : "good" });
}

const failure = (word) => (error) => drawStatus({ word, lines: [error.message], tone: "bad" });

export const loadSettings = () => request("config.json").then(show, failure("not_loaded"));

export function startSettings(afterSave) {
  $("#form").oninput = () => drawStatus({});
  $("#discard").onclick = loadSettings;
  $("#form").onsubmit = (submit) => {
    submit.preventDefault();
    request("config.json", difference(saved, draft) ?? {})
      .then((form) => show(form, "saved"), failure("not_saved"))
      .then(afterSave);
  };
  addEventListener("beforeunload", (leave) => hasEdits() && leave.preventDefault());
}
