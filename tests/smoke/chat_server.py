"""A scripted OpenAI chat server, for what no model that can be had here does: reasoning, and the
faults that other servers have with tools and adapters. Each word is a token."""

import json
import re
import zlib
from http.server import BaseHTTPRequestHandler

from tests.smoke.proxies import listening

ANSWERS = {
    "France": "The capital of France is Paris, as everyone knows.",
    "hot": "Surely the opposite would be cold weather.",
    "week": "They start on Monday and finish with Sunday.",
    "Japan": "That would be Tokyo.",
    "largest": "It is Jupiter.",
    "my name": "You said Marta.",
}
THOUGHTS = "Let me see what the user wants to know, and then think about it for a while. " * 2


def words(text):
    return re.findall(r"\s*\S+", text)


class Model:
    def __init__(self, thinks, fault):
        self.thinks, self.fault, self.adapter = thinks, fault, ""

    def prompt_tokens(self, body):
        dropped = "tool" if self.fault == "drops results" else ""
        count = sum(
            3 + len(words(m["content"] or "")) for m in body["messages"] if m["role"] != dropped
        )
        return count + 20 * len(body.get("tools", ())) * (self.fault != "ignores tools")

    def call(self, body):
        names, question = [t["function"]["name"] for t in body["tools"]], body["messages"][0]
        fitting = next(name for name in names if name in question["content"])
        name = names[0] if self.fault == "takes the first tool" else fitting
        city = "Lima" if self.fault == "streams another call" and body.get("stream") else "Oslo"
        arguments = {"town" if self.fault == "breaks the schema" else "city": city}
        return {"id": "call_1", "function": {"name": name, "arguments": json.dumps(arguments)}}

    def answer(self, body):
        if body["model"] != "base" or self.fault != "keeps the adapter":
            self.adapter = "" if body["model"] == "base" else "Arr. "
        question = body["messages"][-1]["content"]
        known = (answer for key, answer in ANSWERS.items() if key in question[-40:])
        answer = next(known, "That is a long story, which I cannot tell you today.")
        if self.fault == "ends long replies early" and "one short sentence" not in question:
            answer = answer.partition(", which")[0]
        if self.fault == "goes wrong after a long text" and len(question) > 1000:
            answer = "Nothing of the kind."
        if "this count" in question:
            answer = " ".join(f"{number}," for number in range(7, 200))
        if body.get("temperature"):
            answer = f"Perhaps {zlib.crc32(repr(body).encode())} will do."
        if self.fault == "leaks a marker" and body.get("tools"):
            answer = f"<tool_call> {answer}"
        return self.adapter * (self.fault != "ignores the adapter") + answer

    def reply(self, body):
        """The reply's parts, a token each, and its finish_reason."""
        if body.get("tool_choice") and self.fault != "ignores tool_choice":
            return [("tool_calls", [self.call(body)])], "tool_calls"
        is_off = self.thinks == "unless told" and "chat_template_kwargs" in body
        thoughts = words(THOUGHTS) if self.thinks and not is_off else []
        answer = whole = self.answer(body)
        thoughts = words(answer) + thoughts if thoughts and body.get("temperature") else thoughts
        for stop in body.get("stop", ()):
            answer = answer.partition(stop)[0]
        if self.fault in ("never ends", "caps replies") and answer == whole:
            answer += "".join(f" and {number}" for number in range(300))
        parts = [("reasoning", word) for word in thoughts]
        if thoughts and self.thinks == "in the content":
            parts = [("content", word) for word in ("<think>", *thoughts, " </think>")]
        parts += [("content", word) for word in words(answer)]
        default = 100 if self.fault == "has a low default limit" else 999
        limit = min(body.get("max_tokens", default), 64 if self.fault == "caps replies" else 9999)
        return parts[:limit], "length" if len(parts) >= limit else "stop"


def chat_server(thinks="", fault="", owner="", adapters=(), **listed):
    model = Model(thinks, fault)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            models = [{"id": name, "parent": "base"} for name in adapters]
            self.send(
                200, json.dumps({"data": [{"id": "base", "owned_by": owner, **listed}, *models]})
            )

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "messages" not in body:
                return self.send(404, "no such route")
            if fault == "refuses results" and body["messages"][-1]["role"] == "tool":
                return self.send(400, "unknown role")
            if fault == "refuses tools" and "tools" in body:
                return self.send(400, "tools are not offered")
            (parts, reason), given = model.reply(body), model.prompt_tokens(body)
            counts = (given, len(parts), given + len(parts))
            names = ("prompt_tokens", "completion_tokens", "total_tokens")
            usage = dict(zip(names, counts, strict=True))
            if not body.get("stream"):
                message = {}
                for key, part in parts:
                    message[key] = message[key] + part if key in message else part
                choice = {"message": message, "finish_reason": reason}
                return self.send(200, json.dumps({"choices": [choice], "usage": usage}))
            events = [{"choices": [{"delta": {key: part}}]} for key, part in parts]
            events.append({"choices": [{"delta": {}, "finish_reason": reason}], "usage": usage})
            lines = (f"data: {data}\n\n" for data in (*map(json.dumps, events), "[DONE]"))
            self.send(200, "".join(lines), "text/event-stream")
            # As llama.cpp does, it closes a kept-alive connection after a stream. This one waits
            # until the connection is used again, so that a client can never notice in time.
            self.rfile.readline()
            self.close_connection = True
            return None

        def send(self, status, text, kind="application/json"):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(text)))
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *_):
            pass

    return listening(Handler)
