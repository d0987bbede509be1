"""A tool call as each model family's chat template renders it."""

import json

MINIMAX = "]<]minimax[>["


def as_json(value):
    return json.dumps(value, ensure_ascii=False)


def as_text(value):
    return value if isinstance(value, str) else as_json(value)


def asked(name, arguments):
    return f"<tool_call>{as_json({'name': name, 'arguments': arguments})}</tool_call>"


def sloppy(name, arguments):
    """Raw line breaks, numbers as strings, "parameters", and a brace too few."""
    quoted = {k: str(v) if type(v) is int else v for k, v in arguments.items()}
    call = as_json({"name": name, "parameters": quoted})[:-1]
    raw = "\\\\".join(part.replace("\\n", "\n") for part in call.split("\\\\"))
    return f"<tool_call>\n{raw}\n</tool_call>"


def qwen(name, arguments, wrapper="tool_call"):
    body = "".join(f"<parameter={k}>\n{as_text(v)}\n</parameter>\n" for k, v in arguments.items())
    return f"<{wrapper}>\n<function={name}>\n{body}</function>\n</{wrapper}>"


def doubao(name, arguments):
    return qwen(name, arguments, "seed:tool_call")


def glm(name, arguments, gap=""):
    body = "".join(
        f"<arg_key>{k}</arg_key>{gap}<arg_value>{as_text(v)}</arg_value>{gap}"
        for k, v in arguments.items()
    )
    return f"<tool_call>{name}{gap}{body}</tool_call>"


def glm_4_5(name, arguments):
    return glm(name, arguments, "\n")


def deepseek_v4(name, arguments, tag="｜DSML｜", section="tool_calls"):
    body = "".join(
        f'<{tag}parameter name="{k}" string="{as_json(isinstance(v, str))}">'
        f"{as_text(v)}</{tag}parameter>\n"
        for k, v in arguments.items()
    )
    call = f'<{tag}invoke name="{name}">\n{body}</{tag}invoke>'
    return f"<{tag}{section}>\n{call}\n</{tag}{section}>"


def deepseek_v4_1(name, arguments):
    return deepseek_v4(name, arguments, "｜DSML｜ ", "calls")


def deepseek_v3_1(name, arguments):
    call = f"<｜tool▁call▁begin｜>{name}<｜tool▁sep｜>{as_json(arguments)}<｜tool▁call▁end｜>"
    return f"<｜tool▁calls▁begin｜>{call}<｜tool▁calls▁end｜>"


def deepseek_v3(name, arguments):
    body = f"function<｜tool▁sep｜>{name}\n```json\n{as_json(arguments)}\n```"
    return (
        f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>{body}<｜tool▁call▁end｜><｜tool▁calls▁end｜>"
    )


def kimi_k2(name, arguments):
    return (
        f"<|tool_calls_section_begin|><|tool_call_begin|>functions.{name}:0"
        f"<|tool_call_argument_begin|>{as_json(arguments)}<|tool_call_end|>"
        "<|tool_calls_section_end|>"
    )


def kimi_k3(name, arguments):
    types = {str: "string", int: "number", bool: "boolean", list: "array", dict: "object"}
    body = "".join(
        f'<|open|>argument key="{k}" type="{types[type(v)]}"<|sep|>'
        f"{as_text(v)}<|close|>argument<|sep|>"
        for k, v in arguments.items()
    )
    call = f'<|open|>call tool="{name}" index="1"<|sep|>{body}<|close|>call<|sep|>'
    return f"<|open|>tools<|sep|>{call}<|close|>tools<|sep|>"


def minimax_m2(name, arguments):
    body = "".join(
        f'<parameter name="{k}">{as_text(v)}</parameter>\n' for k, v in arguments.items()
    )
    return f'<minimax:tool_call>\n<invoke name="{name}">\n{body}</invoke>\n</minimax:tool_call>'


def minimax_m3(name, arguments):
    def nested(value):
        if not isinstance(value, dict | list):
            return as_text(value)
        members = value.items() if isinstance(value, dict) else [("item", one) for one in value]
        return "".join(f"{MINIMAX}<{k}>{nested(v)}{MINIMAX}</{k}>" for k, v in members)

    call = f'{MINIMAX}<invoke name="{name}">{nested(arguments)}{MINIMAX}</invoke>'
    return f"{MINIMAX}<tool_call>\n{call}\n{MINIMAX}</tool_call>"


FORMS = [
    *(qwen, glm, deepseek_v4_1, kimi_k3, sloppy, minimax_m3, kimi_k2, deepseek_v3_1),
    *(asked, doubao, glm_4_5, deepseek_v4, deepseek_v3, minimax_m2),
]
