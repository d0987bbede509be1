// Lingxi's plugin for DeepSeek Harness. dsh_plugin.py runs the gateway, and DSH's own OpenAI
// adapter talks to it.

import { Python, warn } from "../../stallguard/dsh/pipe.mjs";

export const name = "lingxi";
export const inject = ["llm", "loader"];

export async function apply(ctx, config) {
  const { LlmAdapter, resolveRetryPolicy } = await ctx.loader.import("@deepseek-ai/dsh-llm");
  const piAi = await ctx.loader.import("@deepseek-ai/dsh-llm-pi-ai");
  const python = new Python(ctx, config.python, "lingxi_sdk.gateway.dsh_plugin");
  const clientTools = config.clientTools !== "off";
  const maxCredits = config.maxCredits === undefined ? null : Number(config.maxCredits);

  async function adapter(folder = process.cwd()) {
    const { provider, key } = await python.request({ folder, clientTools, maxCredits });
    return openAiAdapter(ctx, piAi, { [config.provider]: provider }, key);
  }

  class Lingxi extends LlmAdapter {
    providerInfo = (id) => ({ id, name: "WPS Lingxi" });
    providerRetryPolicy = () => resolveRetryPolicy({ mode: "normal", maxRetries: 0 }, name);
    listModels = async (...args) => (await adapter()).listModels(...args);
    resolveModel = async (...args) => (await adapter()).resolveModel(...args);

    async *stream(options) {
      // A title would cost a second prompt. Without one, DSH uses the task's first words.
      if (options.purpose === "session-title") throw new Error("Lingxi does not write titles");
      const session = options.sessionId && ctx.get("sessions")?.get(options.sessionId);
      const folder = session && (ctx.get("workingDirectory")?.get(session) ?? session.header.cwd);
      yield* (await adapter(folder)).stream(options);
    }
  }

  ctx.llm.registerAdapter([config.provider], new Lingxi());
  // Not awaited, so that a slow network does not delay DSH's start.
  adapter().catch((error) => warn("Lingxi is not ready:", "灵犀尚未就绪：", error));
}

// DSH builds this adapter only inside its llm-pi-ai plugin, which cannot be loaded twice and whose
// settings hold the user's own providers. So we apply that plugin to a context that only catches
// the adapter.
function openAiAdapter(ctx, piAi, providers, key) {
  let adapter;
  const ignore = () => {};
  const credentials = { resolve: async () => ({ value: key }), readRecord: async () => {} };
  const catcher = {
    llm: {
      registerAdapter: (_, built) => (adapter = built),
      registerConfigurableProviders: ignore,
      registerModelDiscovery: ignore,
    },
    get: (service) => (service === "credentials" ? credentials : ctx.get(service)),
    logger: ctx.logger,
    fiber: {},
    inject: ignore,
    on: ignore,
  };
  piAi.apply(catcher, piAi.Config({ providers }));
  return adapter;
}
