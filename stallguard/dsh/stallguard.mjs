// stallguard's plugin for DeepSeek Harness. guard_plugin.py makes every decision.

import { setTimeout as sleep } from "node:timers/promises";
import { Python, warn } from "./pipe.mjs";

export const name = "stallguard";

// The shims and the supervisor guard these. A timer here would also count their healthy downloads.
const SHELLS = ["bash", "pwsh"];
const ABORT_WAIT_MS = 1000;

// The abort signals of the calls that we make ourselves. Those already have a timer.
const ownSignals = new WeakSet();

export async function apply(ctx, config) {
  const python = new Python(ctx, config.python, "stallguard.dsh.guard_plugin");
  try {
    const { variables, warnings } = await python.request({ dsh: process.pid });
    setVariables(ctx, variables);
    for (const warning of warnings) console.error(warning);
  } catch (error) {
    return warn("stallguard is off:", "stallguard 未启用：", error);
  }
  const running = new Set(); // The calls of a shell that have no result yet.

  async function around(exec, next) {
    if (ownSignals.has(exec.signal)) return next();
    if (!SHELLS.includes(exec.name)) return timedCall(ctx.get("tools"), python, exec, next);
    running.add(exec);
    try {
      return await next();
    } finally {
      running.delete(exec);
    }
  }

  // A hint for a background job comes with the next result of any tool.
  async function addHints(exec, result, next) {
    const decision = await next();
    const modelReadsContent = !exec.parent && decision.kind === "accept" && !("value" in decision);
    if (!modelReadsContent) return decision;
    const lines = [...running].map((each) => String(each.arguments?.command));
    const hints = await python.request({ dsh: process.pid, running: lines }).catch(() => []);
    if (hints.length === 0) return decision;
    const blocks = hints.map((hint) => ({ type: "text", text: `\n${hint}` }));
    return { ...decision, content: [...(decision.content ?? result.content), ...blocks] };
  }

  // First in line, so that DSH's own time limit covers one attempt and not all of them together.
  ctx.on("tools/execute", around, { prepend: true });
  ctx.on("tools/post-execute", addHints, { prepend: true });
}

function setVariables(ctx, variables) {
  const before = { ...process.env };
  Object.assign(process.env, variables);
  ctx.effect(() => () => {
    for (const key of Object.keys(variables)) {
      if (key in before) process.env[key] = before[key];
      else delete process.env[key];
    }
  });
}

async function timedCall(tools, python, exec, next) {
  const callerSignal = exec.signal;
  const attempts = [];

  // The first attempt is DSH's own call. A retry or a search is a new call, so that it passes the
  // user's permission rules.
  function start({ tool = exec.name, arguments: args = exec.arguments } = {}) {
    const controller = new AbortController();
    const signal = AbortSignal.any([callerSignal, controller.signal]);
    const { agent, rootCallId, token: parent } = exec;
    const callId = `${exec.callId}:stallguard`;
    const isFirst = attempts.length === 0;
    if (isFirst) exec.signal = signal;
    else ownSignals.add(signal);
    const call = { name: tool, arguments: args, callId, rootCallId, parent, agent, signal };
    const attempt = { controller, result: Promise.resolve(isFirst ? next() : tools.execute(call)) };
    attempts.push(attempt);
    return attempt;
  }

  async function answer(what) {
    const attempt = start(what);
    const result = await attempt.result.catch(() => ({ isError: true }));
    attempt.ended = true;
    const number = attempts.indexOf(attempt);
    return { attempt: number, succeeded: !result.isError, sources: result.value?.sources };
  }

  try {
    const { attempt, text } = await python
      .request({ tool: exec.name, arguments: exec.arguments }, answer)
      .catch((error) => {
        warn("stallguard did not time this call:", "stallguard 未能为此调用计时：", error);
        return { attempt: 0 };
      });
    if (text === undefined) return await (attempts[attempt] ?? start()).result;
    // DSH accepts plain text only as an error. A success must fit the tool's own output schema.
    return { content: [{ type: "text", text }], isError: true, error: { message: text } };
  } finally {
    const running = attempts.filter((attempt) => !attempt.ended);
    for (const { controller } of running) controller.abort();
    // While an attempt unwinds, DSH writes to exec.signal. Let it finish before we restore that.
    const unwound = Promise.allSettled(running.map(({ result }) => result));
    await Promise.race([unwound, sleep(ABORT_WAIT_MS, undefined, { ref: false })]);
    exec.signal = callerSignal;
  }
}
