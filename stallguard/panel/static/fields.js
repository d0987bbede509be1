// The settings form's controls. Each one edits the `draft` that it is given, shaped like config.json.

import { element, request, write } from "./dom.js";
import { language, translate } from "./words.js";

const MAX_SECONDS = 3600;
const MAX_TEMPLATE = 4000;

const worded = (tag, word, attributes = {}) => element(tag, { "data-word": word, ...attributes });
const field = (word, ...controls) =>
  element("label", { class: "field" }, worded("span", word), ...controls);

function card(name, ...children) {
  const heading = [worded("h3", name), worded("p", `${name}_help`)];
  return element("section", { class: "card", id: name }, ...heading, ...children);
}

function wide(section) {
  section.classList.add("wide");
  return section;
}

function select(attributes, values, word) {
  const option = (value) =>
    word ? worded("option", `${word}_${value}`, { value }) : new Option(value);
  return element("select", attributes, ...values.map(option));
}

export function buildCards(draft, form) {
  const at = (root, path) => path.reduce((node, key) => node[key], root);

  // An emptied number is null, which takes the key out of the file and so restores its default.
  function bind(name, control) {
    const path = name.split(".");
    const [parent, key] = [at(draft, path.slice(0, -1)), path.at(-1)];
    const property = control.type === "checkbox" ? "checked" : "value";
    Object.assign(control, { name, [property]: parent[key] ?? "" });
    control.oninput = () => {
      if (control.type !== "number") parent[key] = control[property];
      else parent[key] = control.value === "" ? null : control.valueAsNumber;
    };
    if (control.type === "number") control.placeholder = at(form.defaults, path) ?? "∞";
    return control;
  }
  const flag = (name, word = name) => field(word, bind(name, checkbox()));
  const number = (name, word, limits) => field(word, bind(name, numeric(limits)));
  const timers = Object.keys(draft.timers).filter((kind) => !(kind in draft.scenes));

  return [
    card(
      "downloads",
      flag("scenes.download.enabled", "watch_downloads"),
      number("scenes.download.seconds", "download_seconds"),
      number("minBytesPerSecond", "minBytesPerSecond", { min: 0 }),
      number("maxSeconds", "maxSeconds", { min: 1 }),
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
    card("overrides", overrides(draft)),
    card("mirrors", ...mirrors(draft, form.channels)),
    wide(card("templates", ...templates(draft.presets, form))),
  ];
}

const checkbox = () => element("input", { type: "checkbox", role: "switch" });
const numeric = (limits = { min: 1, max: MAX_SECONDS }) =>
  element("input", { type: "number", ...limits });

function overrides(draft) {
  const controls = () => [
    element("input", { "data-label": "tool_name", placeholder: "web_fetch", pattern: ".*\\S.*" }),
    numeric({ min: 1, max: MAX_SECONDS, "data-label": "tool_seconds" }),
  ];
  return pairs(Object.entries(draft.overrides), controls, (rows) => {
    draft.overrides = Object.fromEntries(rows.map(([tool, seconds]) => [tool, Number(seconds)]));
  });
}

function mirrors(draft, channels) {
  const controls = () => [
    select({ "data-label": "mirror_channel" }, channels),
    element("input", { "data-label": "mirror_url", type: "url", placeholder: "https://" }),
  ];
  let own = draft.mirrors ?? {};
  const saved = Object.entries(own).flatMap(([channel, urls]) => urls.map((url) => [channel, url]));
  const list = pairs(saved, controls, (rows) => {
    draft.mirrors = own = {};
    for (const [channel, url] of rows) (own[channel] ??= []).push(url);
  });
  const toggle = Object.assign(checkbox(), { name: "mirrors", checked: draft.mirrors !== null });
  toggle.oninput = () => {
    list.hidden = list.disabled = !toggle.checked;
    draft.mirrors = toggle.checked ? own : null;
  };
  toggle.oninput();
  return [field("own_mirrors", toggle), list];
}

// An editable list of rows with two values each.
function pairs(saved, controls, changed) {
  const rows = element("div");
  const add = worded("button", "add", { type: "button", class: "add" });
  const list = element("fieldset", {}, rows, add);

  function append(values = []) {
    const inputs = controls();
    inputs.forEach((input, index) =>
      Object.assign(input, { required: true, value: values[index] ?? input.value }),
    );
    const remove = element(
      "button",
      { type: "button", class: "plain", "data-label": "remove" },
      "✕",
    );
    remove.onclick = () => {
      remove.parentNode.remove();
      add.focus();
      list.dispatchEvent(new Event("input", { bubbles: true }));
    };
    rows.append(element("div", { class: "field pair" }, ...inputs, remove));
    return inputs[0];
  }
  saved.forEach((values) => append(values));
  add.onclick = () => {
    append().focus();
    translate();
  };
  list.oninput = () =>
    changed([...rows.children].map(({ children: [a, b] }) => [a.value.trim(), b.value.trim()]));
  return list;
}

function templates(presets, { placeholders, shipped }) {
  const scene = select(
    { id: "scene", "data-label": "scene" },
    ["download", "fetch", "search"],
    "scene",
  );
  const lang = select(
    { id: "template-language", "data-label": "template_language" },
    ["zh", "en"],
    "language",
  );
  const restore = worded("button", "restore", { type: "button", class: "plain", id: "restore" });
  const buttons = element("div", { class: "choices" });
  const editor = element("textarea", {
    "data-label": "template",
    maxlength: MAX_TEMPLATE,
    spellcheck: false,
  });
  const preview = element("pre", {
    id: "preview",
    "data-label": "preview",
    role: "region",
    tabindex: 0,
  });
  const original = () => shipped[scene.value][lang.value];
  const edited = () => editor.dispatchEvent(new Event("input", { bubbles: true }));

  let latest = 0; // Replies may arrive out of order.
  function drawPreview() {
    const mine = ++latest;
    restore.disabled = !presets[scene.value][lang.value];
    request("preview", { scene: scene.value, lang: lang.value, template: editor.value })
      .then(
        (reply) => reply.text,
        (error) => error.message,
      )
      .then((text) => mine === latest && write(preview, text));
  }
  function placeholderButton(name) {
    const button = element("button", { type: "button" }, `{{${name}}}`);
    button.onclick = () => {
      editor.setRangeText(button.textContent, editor.selectionStart, editor.selectionEnd, "end");
      editor.focus();
      edited();
    };
    return button;
  }
  scene.onchange = lang.onchange = () => {
    editor.value = presets[scene.value][lang.value] || original();
    buttons.replaceChildren(...placeholders[scene.value].map(placeholderButton));
    drawPreview();
  };
  editor.oninput = () => {
    presets[scene.value][lang.value] = editor.value === original() ? "" : editor.value;
    drawPreview();
  };
  restore.onclick = () => {
    editor.value = original();
    editor.focus();
    edited();
  };
  lang.value = language;
  scene.onchange();
  return [
    element("div", { class: "field picker" }, scene, lang, restore),
    buttons,
    element("div", { class: "editor" }, editor, preview),
  ];
}
