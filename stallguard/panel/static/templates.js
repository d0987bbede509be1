// The editor of the templates, with its preview.

import { element, select, worded, write } from "./dom.js";
import { request } from "./request.js";
import { language } from "./words.js";

export function templates(presets, { placeholders, shipped }) {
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
        (failure) => failure.error,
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
