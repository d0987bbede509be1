// Small tools for the other modules. Text only ever reaches the page as text nodes.

export const $ = (selector, root = document) => root.querySelector(selector);

export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// An element whose text is a word from the page's language.
export const worded = (tag, word, attributes = {}) =>
  element(tag, { "data-word": word, ...attributes });

export const select = (attributes, values, word) =>
  element(
    "select",
    attributes,
    ...values.map((value) => worded("option", `${word}_${value}`, { value })),
  );

// Writing the same text again would drop the user's selection and wake a screen reader.
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Shows one row for each item. A row that stays is reused, so it keeps its focus and stays open.
export function fillList(list, items, template, draw) {
  const keys = items.map((item) => String(item.id));
  const rows = new Map([...list.children].map((row) => [row.dataset.key, row]));
  for (const [key, row] of rows) if (!keys.includes(key)) row.remove();
  items.forEach((item, index) => {
    const row = rows.get(keys[index]) ?? template.content.firstElementChild.cloneNode(true);
    row.dataset.key = keys[index];
    if (list.children[index] !== row) list.insertBefore(row, list.children[index] ?? null);
    draw(row, item);
  });
}

// A browser may forbid storage, and what is stored may be anything: both mean "nothing saved".
export function recall(key) {
  try {
    return JSON.parse(localStorage.getItem(`stallguard.${key}`));
  } catch {
    return null;
  }
}

export function remember(key, value) {
  try {
    localStorage.setItem(`stallguard.${key}`, JSON.stringify(value));
  } catch {
    // The choice then lasts until the page is closed.
  }
}
