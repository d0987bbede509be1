// The controls of the settings form. Each one edits the draft that it is given.
//
// The panel checks the values, so nothing is dropped or corrected here. That is also why a number
// has a text field: a browser reports a number field with a letter in it as empty.

import { $, element, select, worded } from "./dom.js";
import { templates } from "./templates.js";
import { hasWord, say, translate } from "./words.js";

// Shaped like config.json, except that its two tables are lists of rows, in which a name may repeat.
export const draftOf = (config) => ({
  ...structuredClone(config),
  overrides: Object.entries(config.overrides),
  mirrors: Object.entries(config.mirrors ?? {}).flatMap(([source, urls]) =>
    (urls.length ? urls : [""]).map((url) => [source, url]),
  ),
});

// The control for a key of config.json, such as ["timers", "read"] or ["mirrors", "pip"].
export function fieldFor([table, ...rest]) {
  const named = $("#form").elements.namedItem([table, ...rest].join("."));
  const rowNames = [...document.querySelectorAll(`#${CSS.escape(table ?? "_")} .pair > input`)];
  return named ?? rowNames.findLast((input) => input.value.trim() === (rest[0] ?? ""));
}

export function labelFor(key) {
  const [table, ...rest] = key;
  if (table === "presets") return `${say(`scene_${rest[0]}`)} (${say(`language_${rest[1]}`)})`;
  const label = $("#form").elements.namedItem(key.join("."))?.labels[0].firstChild.textContent;
  return label ?? (hasWord(table) ? [say(table), ...rest].join(" · ") : key.join("."));
}

export function buildCards(draft, form) {
  const at = (root, path) => path.reduce((node, key) => node[key], root);

  function bind(name, control) {
    const path = name.split(".");
    const [parent, key] = [at(draft, path.slice(0, -1)), path.at(-1)];
    const property = control.type === "checkbox" ? "checked" : "value";
    Object.assign(control, { name, [property]: parent[key] ?? "" });
    control.oninput = () => (parent[key] = valueOf(control));
    if (control.inputMode === "numeric") control.placeholder = at(form.defaults, path) ?? "∞";
    return control;
  }
  const flag = (name, word = name) =>
    field(word, bind(name, element("input", { type: "checkbox", role: "switch" })));
  const number = (name, word = name) => field(word, bind(name, numeric()));
  const timers = Object.keys(draft.timers).filter((kind) => !(kind in draft.scenes));

  const overrides = table(draft, "overrides", () => [
    element("input", { "data-label": "tool_name", placeholder: "web_fetch" }),
    numeric({ "data-label": "tool_seconds" }),
  ]);
  const mirrors = table(draft, "mirrors", () => [
    described("mirror_source", { list: "mirror-names" }),
    described("mirror_url", { inputmode: "url" }),
  ]);
  const mirrorNames = form.mirrorNames.map((name) => new Option(name));

  return [
    card(
      "downloads",
      flag("scenes.download.enabled", "watch_downloads"),
      number("scenes.download.seconds", "download_seconds"),
      number("minBytesPerSecond"),
      number("maxSeconds"),
      flag("retryMirrors"),
    ),
    card(
      "web",
      flag("autoSwitch"),
      ...["fetch", "search"].flatMap((scene) => [
        flag(`scenes.${scene}.enabled`, `${scene}_enabled`),
        number(`scenes.${scene}.seconds`, `${scene}_seconds`),
      ]),
    ),
    card("timers", ...timers.map((kind) => number(`timers.${kind}`, `timer_${kind}`))),
    card(
      "general",
      flag("enabled"),
      flag("supervisor.show", "show"),
      flag("supervisor.bubble", "bubble"),
      field("display", bind("supervisor.display", select({}, form.displays, "display"))),
    ),
    wideCard("overrides", overrides),
    wideCard(
      "mirrors",
      flag("builtinMirrors"),
      mirrors,
      element("datalist", { id: "mirror-names" }, ...mirrorNames),
    ),
    wideCard("templates", ...templates(draft.presets, form)),
  ];
}

// An emptied number is null, which takes the key out of the file and so restores its default.
function valueOf(control) {
  if (control.type === "checkbox") return control.checked;
  const text = control.value.trim();
  if (control.inputMode !== "numeric") return text;
  const number = Number(text.normalize("NFKC")); // A Chinese keyboard may type full-width digits.
  return text === "" ? null : Number.isFinite(number) ? number : text;
}

const field = (word, control) => element("label", { class: "field" }, worded("span", word), control);
const numeric = (attributes) => element("input", { inputmode: "numeric", ...attributes });
const described = (word, attributes) =>
  element("input", { "data-label": word, "data-placeholder": word, ...attributes });

function card(name, ...children) {
  const heading = [worded("h3", name), worded("p", `${name}_help`)];
  return element("section", { class: "card", id: name }, ...heading, ...children);
}

const wideCard = (...parts) => Object.assign(card(...parts), { className: "card wide" });

// An editable list of rows with two values each. A row that is left empty is not part of it.
function table(draft, name, makeInputs) {
  const rows = element("div");
  const add = worded("button", "add", { type: "button", class: "add" });
  const list = element("fieldset", {}, rows, add);

  function append(values = []) {
    const inputs = makeInputs();
    inputs.forEach((input, index) => (input.value = values[index] ?? ""));
    const attributes = { type: "button", class: "plain", "data-label": "remove" };
    const remove = element("button", attributes, "✕");
    remove.onclick = () => {
      remove.parentNode.remove();
      add.focus();
      list.dispatchEvent(new Event("input", { bubbles: true }));
    };
    rows.append(element("div", { class: "field pair" }, ...inputs, remove));
    return inputs[0];
  }
  draft[name].forEach((values) => append(values));
  add.onclick = () => {
    append().focus();
    translate();
  };
  list.oninput = () => {
    const typed = [...rows.children].map((row) => [...row.querySelectorAll("input")]);
    const filled = typed.filter((inputs) => inputs.some((input) => input.value.trim()));
    draft[name] = filled.map((inputs) => inputs.map(valueOf));
  };
  return list;
}
