"""Stream an answer to a browser: flask --app flask_app run"""

import json

from flask import Flask, Response, request

from lingxi_sdk import Lingxi, LingxiError

app = Flask(__name__)
lingxi = Lingxi()

# Not EventSource: it reconnects by itself, which would send the prompt again.
PAGE = """<!doctype html><meta charset=utf-8>
<form><input name=prompt size=60 required> <button>Ask</button></form>
<pre style="white-space: pre-wrap"></pre>
<script>
const form = document.forms[0], answer = document.querySelector("pre");
form.onsubmit = event => {
  event.preventDefault();
  const call = new XMLHttpRequest();
  call.onprogress = call.onload = () => {
    const lines = call.responseText.split("\\n").slice(0, -1).map(line => JSON.parse(line));
    answer.textContent = lines.map(line => line.text ?? `\\n[${line.error}]`).join("");
  };
  call.onerror = () => answer.append("\\n[The connection broke; this answer is cut off.]");
  call.open("POST", "ask");
  call.setRequestHeader("Content-Type", "application/json");
  call.send(JSON.stringify({prompt: form.prompt.value}));
};
</script>"""


@app.get("/")
def page():
    return PAGE


@app.post("/ask")
def ask():
    prompt = request.json["prompt"]

    def lines():
        try:
            # When the browser leaves, the server closes this generator, and so the run.
            with lingxi.stream(prompt, output_dir=None) as stream:
                for text in stream.text_stream:
                    yield json.dumps({"text": text}) + "\n"
        except LingxiError as error:
            yield json.dumps({"error": str(error)}) + "\n"

    return Response(lines(), mimetype="application/x-ndjson")
