// The counters, the running calls and the recent events.

import { $, element, fillList, write } from "./dom.js";
import { bytes, duration, hasWord, language, moment, say, speed } from "./words.js";

const TONES = { notice: "warn", aborted: "bad", failed: "bad" };
// Seconds without progress after which a download is marked. Shorter gaps are normal.
const QUIET_AFTER = 3;
// These causes have nothing to do with the budget.
const UNTIMED = ["crawl", "network"];
const SPARK = { width: 120, height: 32, margin: 1.5 };

let shownEvents = [];

// The wording for an event's action and cause, or else for its action alone.
function wording(prefix, event, values) {
  const general = `${prefix}_${event.action}`;
  const specific = `${general}_${event.cause}`;
  return say(hasWord(specific) ? specific : general, values);
}

export const describe = (event) =>
  wording("event", event, { name: event.program ?? event.tool, budget: duration(event.budget) });

// `running` is null if it is not known.
export function drawActivity({ mode, running, stats, recent, started }) {
  for (const [name, value] of Object.entries({ running: running?.length, ...stats })) {
    write($(`#count-${name}`), running ? String(value) : "?");
  }
  $("#acknowledge").hidden = mode !== "alert";
  $("#no-calls").hidden = $("#no-events").hidden = !running;
  write($("#no-events"), say("no_events", { time: moment(started) }));
  fillList($("#running"), running ?? [], $("#call"), drawCall);
  shownEvents = [...recent, ...shownEvents.filter((event) => isHeld(event, recent))];
  fillList($("#recent"), shownEvents, $("#event"), drawEvent);
}

// An event that the user has opened stays until it is closed, even if it is no longer recent.
function isHeld({ id }, recent) {
  const isOpen = $(`#recent [data-key="${id}"] details[open]`) !== null;
  return isOpen && recent.every((event) => event.id !== id);
}

function drawCall(row, call) {
  const { download } = call;
  const isQuiet = download !== null && download.quiet >= QUIET_AFTER;
  row.classList.toggle("quiet", isQuiet);
  drawSubject(row, { ...call, ...download }, [duration(call.elapsed)]);
  drawSpark(row, call.rates);
  const total = call.received ? say("received", { size: bytes(call.received) }) : "";
  write($(".speed b", row), call.rate === null ? "" : speed(call.rate));
  write($(".speed small", row), isQuiet ? quietText(download) : total);
}

// The limit is shown only while it is a real countdown to an abort.
function quietText({ quiet, limit, abortable }) {
  if (!abortable || quiet > limit) return say("quiet", { quiet: duration(quiet) });
  return say("quiet_of", { quiet: duration(quiet), limit: duration(limit) });
}

function drawSpark(row, rates) {
  const { width, height, margin } = SPARK;
  const step = width / Math.max(rates.length - 1, 1);
  const scale = (height - 2 * margin) / Math.max(...rates, 1);
  const line = rates.map((rate, index) => `${index * step},${height - margin - rate * scale}`);
  const area = line.length > 1 ? [`0,${height}`, ...line, `${width},${height}`] : [];
  $("polyline", row).setAttribute("points", line.join(" "));
  $("polygon", row).setAttribute("points", area.join(" "));
}

function drawEvent(row, event) {
  const { attempts, told } = event;
  const times = { elapsed: duration(event.elapsed), budget: duration(event.budget) };
  const count = attempts.length;
  row.className = `event ${TONES[event.action] ?? "good"}`;
  write($(".badge", row), wording("action", event));
  drawSubject(row, event, [
    event.cause === "crawl" && speed(event.rate),
    say(UNTIMED.includes(event.cause) ? "ran" : "spent", times),
    count > 0 && say(count === 1 ? "attempts_one" : "attempts_many", { count }),
    event.mirror && say("served_by", event),
  ]);
  write($("time", row), moment(event.at));
  drawAttempts($(".attempts", row), attempts);

  // The two languages can have different templates, so only the agent's own text is what it got.
  const text = event.texts[told ? event.lang : language];
  write($(".told", row), say(told ? `told_${event.lang}` : "not_told"));
  write($("pre", row), text);

  const copy = $(".hint button", row);
  write(copy, say(copy.dataset.word));
  copy.hidden = !navigator.clipboard;
  const label = (word) => write(copy, say((copy.dataset.word = word)));
  copy.onclick = () => navigator.clipboard.writeText(text).then(() => label("copied"));
  copy.onblur = () => label("copy");
}

function drawAttempts(list, attempts) {
  attempts.forEach(({ mirror, result, seconds, returncode }, index) => {
    const item = list.children[index] ?? list.appendChild(element("li"));
    const source = mirror ?? say("same_source");
    write(item, say(`attempt_${result}`, { source, seconds: duration(seconds), returncode }));
  });
}

function drawSubject(row, { command, tool, program, host }, more) {
  const code = $(".command", row);
  write(code, (code.title = command || tool));
  write($(".facts", row), [program ?? tool, host, ...more].filter(Boolean).join(" · "));
}
