// The headline, the counters, the running calls and the recent events.

import { $, fillList, write } from "./dom.js";
import { bytes, duration, language, say } from "./words.js";

const TONES = { notice: "warn", aborted: "bad", failed: "bad" };
const QUIET_AFTER = 3;

export const describe = (event) =>
  say(`event_${event.action}`, {
    name: event.channel ?? event.tool,
    elapsed: duration(event.elapsed),
  });

export function drawActivity(state) {
  const count = state.running.length;
  const calm = count ? (count === 1 ? "watching_one" : "watching_many") : "idle";
  write($("#headline"), say(state.enabled ? calm : "off", { count }));
  write($("#byline"), say(state.enabled ? "byline" : "byline_off"));
  for (const [name, value] of Object.entries({ running: count, ...state.stats })) {
    write($(`#count-${name}`), String(value));
  }
  $("#acknowledge").hidden = state.mode !== "alert";
  fillList($("#running"), state.running, $("#call"), drawCall);
  fillList($("#recent"), state.recent, $("#event"), drawEvent);
}

function drawCall(row, call) {
  const quiet = call.channel !== null && call.quiet >= QUIET_AFTER;
  row.classList.toggle("quiet", quiet);
  drawSubject(row, call, [duration(call.elapsed)]);

  const peak = Math.max(...call.rates, 1);
  const step = 120 / Math.max(call.rates.length - 1, 1);
  const points = call.rates.map((rate, index) => `${index * step},${31 - (29 * rate) / peak}`);
  $("polyline", row).setAttribute("points", points.join(" "));
  $("polygon", row).setAttribute(
    "points",
    points.length > 1 ? `0,32 ${points.join(" ")} 120,32` : "",
  );

  const left = { quiet: Math.round(call.quiet), budget: duration(call.budget) };
  const total = call.received ? say("received", { size: bytes(call.received) }) : "";
  write($(".speed b", row), call.rates.length ? `${bytes(call.rates.at(-1))}/s` : "");
  write($(".speed small", row), quiet ? say("quiet", left) : total);
}

function drawEvent(row, event) {
  row.classList.add(TONES[event.action] ?? "good");
  write($(".badge", row), say(`action_${event.action}`));
  drawSubject(row, event, [
    say("spent", { elapsed: duration(event.elapsed), budget: duration(event.budget) }),
    event.mirror && say("served_by", event),
  ]);
  const time = new Date(event.at * 1000);
  write($("time", row), time.toLocaleTimeString(language, { hourCycle: "h23" }));
  write($("pre", row), event.texts[language]);

  const copy = $(".hint button", row);
  write(copy, say(copy.dataset.word));
  copy.hidden = !navigator.clipboard;
  const label = (word) => write(copy, say((copy.dataset.word = word)));
  copy.onclick = () =>
    navigator.clipboard.writeText(event.texts[language]).then(() => label("copied"));
  copy.onblur = () => label("copy");
}

function drawSubject(row, { command, tool, channel, host }, more) {
  const code = $(".command", row);
  write(code, (code.title = command || tool));
  write($(".facts", row), [channel ?? tool, host, ...more].filter(Boolean).join(" · "));
}
