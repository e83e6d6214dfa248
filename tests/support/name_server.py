"""A DNS server on loopback, over UDP and TCP, that answers from a table."""

import base64
import socketserver
import threading
from collections import defaultdict

import dns.flags
import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPublicNumbers
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from dns.rdtypes.ANY.TXT import TXT

SILENCE = "silence"


class OverUdp(socketserver.BaseRequestHandler):
    def handle(self):
        question, line = self.request
        if reply := self.server.owner.answer(question, "udp"):
            line.sendto(reply, self.client_address)


class OverTcp(socketserver.StreamRequestHandler):
    def handle(self):
        question = self.rfile.read(int.from_bytes(self.rfile.read(2)))
        if reply := self.server.owner.answer(question, "tcp"):
            self.wfile.write(len(reply).to_bytes(2) + reply)


class NameServer:
    """`trouble[name]` is SILENCE or an rcode. It follows CNAMEs only if it `is_recursive`."""

    def __init__(self):
        self.records = defaultdict(lambda: defaultdict(list))
        self.trouble, self.asked, self.is_recursive = {}, [], True
        while True:
            tcp = socketserver.TCPServer(("127.0.0.1", 0), OverTcp)
            try:
                self._servers = [tcp, socketserver.UDPServer(tcp.server_address, OverUdp)]
                break
            except OSError:  # that port is free only for TCP
                tcp.server_close()
        self.address = f"127.0.0.1:{tcp.server_address[1]}"

    def __enter__(self):
        for server in self._servers:
            server.owner = self
            threading.Thread(target=server.serve_forever, args=[0.002], daemon=True).start()
        return self

    def __exit__(self, *error):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    def add(self, name, *values, kind="TXT"):
        self.records[name][kind] += values

    def answer(self, wire, protocol):
        query = dns.message.from_wire(wire)
        name = query.question[0].name.to_text(omit_final_dot=True).lower()
        kind = dns.rdatatype.to_text(query.question[0].rdtype)
        self.asked.append((name, protocol))
        if self.trouble.get(name) == SILENCE:
            return None
        reply = dns.message.make_response(query, recursion_available=self.is_recursive)
        reply.set_rcode(self.trouble.get(name) or self._fill(reply, name, kind))
        if protocol == "udp" and len(reply.to_wire(max_size=65535)) > 512:
            reply.answer.clear()
            reply.flags |= dns.flags.TC
        return reply.to_wire(max_size=65535)

    def _fill(self, reply, name, kind):
        if name not in self.records:
            return dns.rcode.NXDOMAIN
        held = self.records[name]
        if held["CNAME"] and kind != "CNAME":
            reply.answer.append(_rrset(name, "CNAME", held["CNAME"]))
            if self.is_recursive:
                return self._fill(reply, held["CNAME"][0], kind)
        elif held[kind]:
            reply.answer.append(_rrset(name, kind, held[kind]))
        elif held["NS"]:
            reply.authority.append(_rrset(name, "NS", held["NS"]))
        return dns.rcode.NOERROR


def _rrset(name, kind, values):
    if kind == "TXT":
        texts = [value.encode() for value in values]
        pieces = [[text[n : n + 255] for n in range(0, len(text), 255)] for text in texts]
        return dns.rrset.from_rdata_list(f"{name}.", 60, [TXT(1, 16, each) for each in pieces])
    dot = "" if kind in ("A", "AAAA") else "."
    return dns.rrset.from_text_list(f"{name}.", 60, "IN", kind, [f"{v}{dot}" for v in values])


def rsa_key(bits=2048, form=PublicFormat.SubjectPublicKeyInfo):
    """Only its size is looked at, so no primes need be found."""
    key = RSAPublicNumbers(65537, 2 ** (bits - 1) + 1).public_key()
    return base64.b64encode(key.public_bytes(Encoding.DER, form)).decode()
