"""A webhook's receiver on loopback, and a network in which every address leads to it."""

import json
import socket
import threading
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.calls.append(SimpleNamespace(path=self.path, headers=self.headers))
        self.answer()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        call = SimpleNamespace(path=self.path, headers=self.headers, body=body)
        call.json = json.loads(body)
        self.server.calls.append(call)
        self.answer()

    def answer(self):
        answer = self.server.script.popleft() if self.server.script else (200, {})
        if callable(answer):
            answer(self.wfile)
            return
        self.send_response(answer[0], "The receiver's own words")
        for name, value in answer[1].items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


class Receiver(ThreadingHTTPServer):
    """`script` holds the next answers: a status with headers, or a function that writes one."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.calls, self.script, self.tls = [], deque(), None
        self.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{self.port}/hook/s3cret-path"

    def get_request(self):
        line, peer = super().get_request()
        return self.tls.wrap_socket(line, server_side=True) if self.tls else line, peer

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class StubNetwork:
    """Replaces the resolver and `connect`, so no packet could leave even if the guard failed."""

    def __init__(self, monkeypatch, receiver):
        self.receiver = receiver
        self.answers, self.looked_up, self.dialled, self.dead = {}, [], [], set()
        monkeypatch.setattr(socket, "getaddrinfo", self.look_up)
        monkeypatch.setattr(socket, "create_connection", self.connect)

    def look_up(self, host, port, **options):
        self.looked_up.append(host)
        if not (addresses := self.answers.get(host, [host])):
            raise socket.gaierror(f"No such host: {host}")
        return [(None, None, None, "", (address, port)) for address in addresses]

    def connect(self, address, timeout):
        self.dialled.append(address[0])
        if address[0] in self.dead:
            raise ConnectionRefusedError
        line = socket.socket()
        line.connect(("127.0.0.1", self.receiver.port))
        return line
