// The JavaScript end of a plugin: it sends requests to one Python child. pipe.py has the format.

import { AsyncResource } from "node:async_hooks";
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

// `python -m` imports from its working directory first. So start it in the folder that holds our
// packages, and never in the user's project. It moves to DSH's directory afterwards.
const PACKAGES = new URL("../..", import.meta.url);
const KEPT_STDERR = 2000;

export class Python {
  #running;
  #nextId = 0;

  constructor(ctx, executable, module) {
    this.executable = executable;
    this.module = module;
    ctx.effect(() => () => this.#running?.child.stdin.end());
  }

  // Resolves to Python's result. `answer` gets the questions that Python asks meanwhile.
  request(request, answer = () => {}) {
    return new Promise((resolve, reject) => {
      const { send, pending } = (this.#running ??= this.#start());
      const id = this.#nextId++;
      // Bound, because DSH keeps the current agent in the caller's async context.
      pending.set(id, { resolve, reject, answer: AsyncResource.bind(answer) });
      send({ id, request });
    });
  }

  #start() {
    const options = { cwd: PACKAGES, windowsHide: true };
    const child = spawn(this.executable, ["-m", this.module, process.cwd()], options);
    const send = (message) => child.stdin.write(`${JSON.stringify(message)}\n`);
    const pending = new Map();
    let stderr = "";

    child.stdin.on("error", () => {}); // A dead child is reported below.
    child.stderr.on("data", (data) => (stderr = (stderr + data).slice(-KEPT_STDERR)));
    child.on("error", (error) => (stderr = error.message));
    child.on("close", () => {
      this.#running = undefined; // The next request starts a new child.
      const cause = stderr.trim().split("\n").pop();
      const error = new Error(`${this.executable} -m ${this.module}: ${cause}`);
      for (const { reject } of pending.values()) reject(error);
    });
    createInterface({ input: child.stdout }).on("line", async (line) => {
      if (!line.startsWith('{"id"')) return; // Some Python setups print a banner.
      const { id, question, ask, result, error } = JSON.parse(line);
      const caller = pending.get(id);
      if (question !== undefined) {
        // A request may have ended just before its retry asks to start.
        return send({ question, answer: (await caller?.answer(ask)) ?? {} });
      }
      pending.delete(id);
      error ? caller.reject(new Error(error)) : caller.resolve(result);
    });
    return { child, send, pending };
  }
}

// Python may be the broken part, so these few words are not in its locale files.
export function warn(english, chinese, error) {
  const { locale } = Intl.DateTimeFormat().resolvedOptions();
  console.error(`${locale.startsWith("zh") ? chinese : english} ${error.message}`);
}
