// Loads and saves the settings, and says truthfully what became of each save.
//
// A save sends the settings as this page last saw them, along with the edited draft. The panel
// writes only the difference, and refuses if someone else has changed the same setting meanwhile.

import { $, write } from "./dom.js";
import { buildCards, draftOf, fieldFor, labelFor } from "./fields.js";
import { request } from "./request.js";
import { hasWord, language, say, translate } from "./words.js";

const MAX_VALUE_SHOWN = 200;

let seen = null; // Null until the form has been loaded.
let draft = null;
let savedDraft = "null"; // The draft as JSON, when it last had no unsaved edit.
let formRevision = null;
let fileRevision = null;
let warnings = [];
let outcome = null; // Of the last load or save, until the next edit: {word, tone, failure}.
let isSaving = false;
let savesAgain = false;
let afterSave = null;

const hasEdits = () => JSON.stringify(draft) !== savedDraft;

function drawStatus() {
  const { word, tone = "", failure } = isSaving ? { word: "saving" } : (outcome ?? {});
  const lines = failure ? explain(failure) : [];
  if (!failure && !isSaving) {
    if (hasEdits()) lines.push(say("unsaved"));
    if (seen && formRevision !== fileRevision) lines.push(say("outdated"));
    lines.push(...warnings);
  }
  write($("#saved"), [word && say(word), ...lines].filter(Boolean).join("\n"));
  $("#saved").className = warnings.length && !failure ? "warn" : tone;
  $("#overwrite").hidden = !failure?.conflicts;
  $("#save").disabled = !seen;
}

function explain({ status, conflicts, error, key }) {
  if (!status) return [say("no_answer")];
  if (conflicts) {
    return conflicts.map(({ key, value }) => {
      const text = hasWord(`value_${value}`) ? say(`value_${value}`) : JSON.stringify(value);
      return say("is_now", { label: labelFor(key), value: text.slice(0, MAX_VALUE_SHOWN) });
    });
  }
  // A message about a field begins with its key in the file. Its label is easier to find.
  const name = key?.join(".");
  return [name && error.startsWith(name) ? labelFor(key) + error.slice(name.length) : error];
}

function report(next) {
  outcome = next;
  for (const field of $("#form").elements) field.removeAttribute("aria-invalid");
  const field = next?.failure?.key && fieldFor(next.failure.key);
  field?.setAttribute("aria-invalid", true);
  field?.focus();
  drawStatus();
}

const choose = (id, value) => Object.assign($(`#${id}`), { value }).onchange();

function show(form) {
  // Rebuilding the form must not lose the user's place in it.
  const focused = document.activeElement.name;
  const chosen = [...document.querySelectorAll(".picker select")].map((s) => [s.id, s.value]);
  seen = form.config;
  draft = draftOf(seen);
  savedDraft = JSON.stringify(draft);
  formRevision = fileRevision = form.revision;
  $("#form").replaceChildren(...buildCards(draft, form));
  for (const [id, value] of chosen) choose(id, value);
  $("#form").elements.namedItem(focused)?.focus();
  translate();
}

// Edits are replaced only if they are the ones that the user has chosen to discard.
export function loadSettings(discarded = savedDraft) {
  return request("config.json").then(
    (form) => {
      warnings = form.warnings;
      const isCurrent = form.revision === formRevision && !hasEdits();
      if (isCurrent || isSaving || JSON.stringify(draft) !== discarded) return drawStatus();
      show(form);
      report(null);
    },
    (failure) => report({ word: "not_loaded", tone: "bad", failure }),
  );
}

function save() {
  if (isSaving) return (savesAgain = true);
  const sent = JSON.stringify(draft);
  isSaving = true;
  drawStatus();
  request("form", { seen, draft })
    .then((form) => {
      warnings = form.warnings;
      if (JSON.stringify(draft) === sent) show(form);
      else {
        // The user typed on during the save, so the form stays as it is.
        [seen, savedDraft] = [form.seen, sent];
        formRevision = fileRevision = form.revision;
      }
      return { word: form.delayed ? "saved_for_later" : "saved", tone: "good" };
    })
    .catch((failure) => {
      const refused = failure.conflicts ? "conflict" : "not_saved";
      return { word: failure.status ? refused : "maybe_not_saved", tone: "bad", failure };
    })
    .then((result) => {
      const isWanted = savesAgain && !result.failure && hasEdits();
      isSaving = savesAgain = false;
      report(result.failure || !hasEdits() ? result : null);
      afterSave();
      if (isWanted) save();
    });
}

export function followState({ problem, revision }) {
  if (problem) return;
  fileRevision = revision;
  if (outcome?.word !== "not_loaded") return drawStatus();
  // The file has been repaired, or the panel is back.
  report(null);
  loadSettings();
}

export function followLanguage() {
  if (seen) choose("template-language", language);
  if (outcome?.failure?.error) outcome = null; // The panel wrote it in the other language.
  if (seen || !$("#settings-view").hidden) loadSettings();
}

export function startSettings(onSaved) {
  afterSave = onSaved;
  $("#form").oninput = () => report(null);
  $("#discard").onclick = () => loadSettings(JSON.stringify(draft));
  $("#overwrite").onclick = () => {
    seen = outcome.failure.seen;
    save();
  };
  $("#form").onsubmit = (submit) => {
    submit.preventDefault();
    save();
  };
  addEventListener("beforeunload", (leave) => hasEdits() && leave.preventDefault());
}
