// The page's language. An element follows it if it has data-word (its text), data-label (its
// accessible name) or data-placeholder.

import { recall, remember, write } from "./dom.js";

let words = {};
export let language = /^zh/i.test(recall("language") ?? navigator.language) ? "zh" : "en";

export const loadWords = () =>
  fetch("words.json")
    .then((response) => response.json())
    .then((reply) => (words = reply));

export const hasWord = (key) => key in words;

export const say = (key, values = {}) =>
  words[key][language].replace(/\{\{(\w+)\}\}/g, (_, name) => values[name]);

export function switchLanguage() {
  language = language === "zh" ? "en" : "zh";
  remember("language", language);
  translate();
}

export function translate() {
  document.documentElement.lang = language === "zh" ? "zh-CN" : "en";
  for (const node of document.querySelectorAll("[data-word]")) write(node, say(node.dataset.word));
  for (const node of document.querySelectorAll("[data-label]")) {
    node.title = say(node.dataset.label);
    node.setAttribute("aria-label", node.title);
  }
  for (const node of document.querySelectorAll("[data-placeholder]")) {
    node.placeholder = say(node.dataset.placeholder);
  }
}

export function duration(seconds) {
  const whole = Math.round(seconds);
  if (whole < 120) return say("duration_seconds", { seconds: whole });
  return say("duration_minutes", { minutes: Math.floor(whole / 60), seconds: whole % 60 });
}

// A time of day, with its date unless that is today.
export function moment(secondsSinceEpoch) {
  const time = new Date(secondsSinceEpoch * 1000);
  const isToday = time.toDateString() === new Date().toDateString();
  const date = isToday ? undefined : "short";
  return time.toLocaleString(language, { dateStyle: date, timeStyle: "medium", hourCycle: "h23" });
}

export const speed = (rate) => `${bytes(rate)}/s`;

export function bytes(count) {
  const power = Math.min(Math.floor(Math.log10(Math.max(count, 1)) / 3), 3);
  const scaled = count / 1000 ** power;
  return `${scaled.toFixed(power && scaled < 100 ? 1 : 0)} ${["B", "kB", "MB", "GB"][power]}`;
}
