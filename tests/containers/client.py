"""Calls a gateway that serves Llama and Whisper, and prints what it got. Arguments: URL KEY."""

import json
import sys
from importlib.resources import files

import openai

url, key = sys.argv[1:]
client = openai.OpenAI(base_url=url, api_key=key, max_retries=0)
llama, whisper = sorted((model.id for model in client.models.list()), key=lambda m: "whisper" in m)
question = [{"role": "user", "content": "What is the capital of France?"}]
chat = client.chat.completions.create(model=llama, messages=question, max_tokens=16, temperature=0)
clip = files("tritongen.smoke.clips").joinpath("door.flac").read_bytes()
heard = client.audio.transcriptions.create(model=whisper, file=("door.flac", clip))
try:
    client.with_options(api_key="wrong").models.list()
    needs_key = False
except openai.AuthenticationError:
    needs_key = True
answers = {"chat": chat.choices[0].message.content, "heard": heard.text, "needs_key": needs_key}
print(json.dumps(answers))
