"""Print a run as it happens."""

from lingxi_sdk import FileSaved, Lingxi, Reasoning, Text, ToolCall

with Lingxi() as lingxi, lingxi.stream("Plot sin(x) and save the picture.") as stream:
    for event in stream:
        match event:
            case Reasoning(text) | Text(text):
                print(text, end="", flush=True)
            case ToolCall(name, _, output):
                print(f"\n[{name}] {output}")
            case FileSaved(path, size):
                print(f"\nSaved {path.name}, {size} bytes")
