"""What stands between smoke and Triton, or in its place: gateways, TLS and broken transports."""

import http.client
import json
import re
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

PASS_ON = object()


@contextmanager
def listening(handler):
    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True
        request_queue_size = 64

        def handle_error(self, request, client_address):
            """A client that hangs up is the point of most of these tests."""

    with Server(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def gateway(
    upstream,
    allows=lambda path: True,
    prefix="",
    token=None,
    seen=None,
    intercept=None,
    request=None,
    reply=None,
):
    """A reverse proxy. `intercept(handler)` may answer a generate request in Triton's place.

    `request` and `reply` edit each JSON document in place. `reply` also gets the request's.
    """
    edit_request, edit_reply = request, reply

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            path = self.path.removeprefix(prefix)
            if seen is not None and "generate" in path:
                seen.append((path.split("/")[3], json.loads(body)))
            given = self.headers.get("Authorization")
            if token and given != token:
                return self.reply(401, f"<p>{given} is not allowed</p>".encode(), "text/html")
            if not self.path.startswith(prefix) or not allows(path):
                return self.reply(404, b"no such route", "text/plain")
            if intercept and "generate" in path and intercept(self) is not PASS_ON:
                return None
            kind = self.headers.get("Content-Type", "application/json")
            asked = json.loads(body) if body and "json" in kind else {}
            if edit_request and asked:
                edit_request(asked)
                body = json.dumps(asked)
            connection = http.client.HTTPConnection(upstream, timeout=120)
            connection.request(self.command, path, body, {"Content-Type": kind})
            with connection.getresponse() as reply:
                content = reply.read()
                if edit_reply and self.command == "POST" and "repository" not in path:
                    content = _edited(content, lambda document: edit_reply(document, asked))
                return self.reply(reply.status, content, reply.headers["Content-Type"])

        do_GET = do_POST

        def reply(self, status, body, kind="application/json", headers=()):
            self.send_response(status)
            for header in headers:
                self.send_header(*header)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    return listening(Handler)


def _edited(content, edit):
    """`edit` may return the text to send in a document's place."""

    def one(match):
        document = json.loads(match[0])
        return (edit(document) or json.dumps(document)).encode()

    return re.sub(rb"\{.*\}", one, content)


def answering(chunks):
    """Sends every connection the bytes of `chunks()`, whatever it asked."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.recv(2**16)
            for chunk in chunks():
                self.request.sendall(chunk)
            # Closing on a body that was not read would reset the connection instead.
            self.request.shutdown(socket.SHUT_WR)
            while self.request.recv(2**16):
                pass

    return listening(Handler)


def write_certificate(folder):
    files = folder / "certificate.pem", folder / "key.pem"
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=127.0.0.1"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", files[0], "-keyout", files[1]]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    return files


def tls(upstream, certificate, key, protocol):
    """Ends TLS, and relays the bytes inside it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.set_alpn_protocols(["h2" if protocol == "grpc" else "http/1.1"])
    host, port = upstream.split(":")

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with (
                context.wrap_socket(self.request, server_side=True) as outer,
                socket.create_connection((host, int(port))) as inner,
                suppress(OSError),
            ):
                while True:
                    ready = [outer] if outer.pending() else select.select([outer, inner], [], [])[0]
                    for source in ready:
                        if not (data := source.recv(2**16)):
                            return
                        (inner if source is outer else outer).sendall(data)

    return listening(Handler)
