// Small tools for the other modules. Text only ever reaches the page as text nodes.

export const $ = (selector, root = document) => root.querySelector(selector);

export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Writing the same text again would drop the user's selection and wake a screen reader.
export function write(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Keeps one row an item. Rows that stay are not touched, so they keep their focus and stay open.
export function fillList(list, items, template, draw) {
  const wanted = new Set(items.map((item) => String(item.id)));
  for (const row of [...list.children]) if (!wanted.has(row.dataset.id)) row.remove();
  items.forEach((item, index) => {
    let row = list.children[index];
    if (row?.dataset.id !== String(item.id)) {
      row = list.insertBefore(template.content.firstElementChild.cloneNode(true), row ?? null);
      row.dataset.id = item.id;
    }
    draw(row, item);
  });
}

// A GET, or a POST if there is a body. Rejects with the server's own message.
export function request(route, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const options = body === undefined ? {} : { ...post, body: JSON.stringify(body) };
  return fetch(route, { ...options, signal: AbortSignal.timeout(10000) }).then((response) =>
    response.json().then((reply) => (response.ok ? reply : Promise.reject(new Error(reply.error)))),
  );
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
