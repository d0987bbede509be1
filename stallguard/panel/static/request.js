// Requests to the panel.

import { language, say } from "./words.js";

const TIMEOUT_MS = 5000;

// A GET, or a POST if there is a body. It rejects with the panel's reply and its HTTP `status`,
// or with no status if the panel gave no answer.
export function request(route, body) {
  const options = {
    headers: { "Accept-Language": language, "Content-Type": "application/json" },
    signal: AbortSignal.timeout(TIMEOUT_MS),
    ...(body && { method: "POST", body: JSON.stringify(body) }),
  };
  return fetch(route, options)
    .then((response) => response.json().then((reply) => [response, reply]))
    .then(
      ([{ ok, status }, reply]) => (ok ? reply : Promise.reject({ ...reply, status })),
      () => Promise.reject({ error: say("no_answer") }),
    );
}
