"""Ask once. Run `lingxi login` first, or set LINGXI_WPS_SID."""

from lingxi_sdk import Lingxi

with Lingxi() as lingxi:
    result = lingxi.ask("Write merge sort, run it and save it.", reasoning_effort="high")

print(result.text)
print("Credits:", result.credits)
print("Files:", [file.path.name for file in result.files])
