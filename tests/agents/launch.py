"""How each real agent is pointed at the scripted model, and started under the guard.

Each function prepares the user's machine, and returns the words that start the agent.
"""

import json

from tests.agents.scripted_model import URL

TASK = "Fetch the file."
UNDER_SHELL = ["stallguard", "shell", "--"]


def claude(net):
    net.variables |= {
        "ANTHROPIC_BASE_URL": URL,
        "ANTHROPIC_API_KEY": "made-up",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }
    options = ["--permission-mode", "default", "--allowedTools", "Bash"]
    return [*UNDER_SHELL, "claude", "-p", TASK, *options]


def codex(net, sandbox="danger-full-access", network=True):
    settings = f"""
        model = "scripted"
        model_provider = "scripted"
        sandbox_workspace_write.network_access = {json.dumps(network)}
        analytics.enabled = false
        features.plugins = false
        model_providers.scripted = {{name = "scripted", base_url = "{URL}/v1"}}
    """
    net.write({"~/.codex/config.toml": settings})
    return [*UNDER_SHELL, "codex", "exec", "--skip-git-repo-check", "--sandbox", sandbox, TASK]


def codex_in_its_sandbox(net):
    return codex(net, "workspace-write")


def _dsh(net):
    """Its sandbox is on by default."""
    provider = {"api": "openai-completions", "baseURL": f"{URL}/v1", "apiKeyEnv": "MODEL_KEY"}
    providers = {"scripted": {**provider, "models": [{"id": "scripted"}]}}
    rows = [
        {"id": "llm-pi-ai", "config": {"providers": providers}},
        {"id": "agent-default-model", "config": {"provider": "scripted", "model": "scripted"}},
    ]
    net.write({"~/model.yml": json.dumps(rows)})
    net.variables |= {"DSH_TELEMETRY_DISABLED": "1", "MODEL_KEY": "made-up"}
    (net.home / ".dsh").mkdir()
    net.variables["DSH_HOME"] = str(net.home / ".dsh")
    return ["dsh", "--profile", "headless", "--patch", str(net.home / "model.yml"), TASK]


def dsh_with_the_plugin(net):
    argv = _dsh(net)
    net.must("stallguard dsh install")
    return argv


def dsh_under_shell(net):
    return [*UNDER_SHELL, *_dsh(net)]
