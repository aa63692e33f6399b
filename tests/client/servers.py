"""Certificates, an API server and a proxy to test the client against, all on loopback."""

import contextlib
import datetime
import http.server
import ipaddress
import json
import select
import socket
import ssl
import threading

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

LOOPBACK = "127.0.0.1"


class Certificate:
    """Without an issuer, it is an authority."""

    def __init__(self, name, issuer=None):
        self.private = ec.generate_private_key(ec.SECP256R1())
        self.subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        host = (
            x509.IPAddress(ipaddress.ip_address(name)) if name == LOOPBACK else x509.DNSName(name)
        )
        signer = issuer or self
        certificate = (
            x509.CertificateBuilder()
            .subject_name(self.subject)
            .issuer_name(signer.subject)
            .public_key(self.private.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - day)
            .not_valid_after(now + day)
            .add_extension(x509.BasicConstraints(issuer is None, None), critical=True)
            .add_extension(x509.SubjectAlternativeName([host]), critical=False)
            .sign(signer.private, hashes.SHA256())
        )
        pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        self.pem = certificate.public_bytes(pem).decode()
        self.key = self.private.private_bytes(pem, pkcs8, serialization.NoEncryption()).decode()


class Request(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        self.token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        peer = self.connection.getpeercert() if self.server.tls else None
        self.user = peer["subject"][0][0][1] if peer else ""
        self.server.seen.append(self.path)
        self.server.answer(self)

    do_GET = do_POST = do_PATCH = do_DELETE = do_CONNECT = serve

    def reply(self, status=200, body="{}", headers=()):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data)

    def echo(self):
        fields = {
            name: getattr(self, name) for name in ("command", "path", "body", "token", "user")
        }
        self.reply(200, fields | {"headers": dict(self.headers)})

    def begin(self):
        """Starts a chunked reply, which an empty `chunk` ends."""
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()

    def chunk(self, text):
        self.wfile.write(f"{len(text):x}\r\n{text}\r\n".encode())

    def hang(self):
        """Until the client closes the connection."""
        with contextlib.suppress(OSError):
            self.rfile.read()
        self.close_connection = True
        self.server.hung_up.release()

    def tunnel(self, port):
        self.send_response(200)
        self.end_headers()
        self.close_connection = True
        with socket.create_connection((LOOPBACK, port)) as server:
            other = {server: self.connection, self.connection: server}
            while True:
                for ready in select.select(other, [], [])[0]:
                    if not (data := ready.recv(65536)):
                        return
                    other[ready].sendall(data)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, answer, tls):
        super().__init__((LOOPBACK, 0), Request)
        self.answer, self.tls, self.seen = answer, tls, []
        self.hung_up = threading.Semaphore(0)
        self.url = f"{'https' if tls else 'http'}://{LOOPBACK}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def finish_request(self, request, client_address):
        with contextlib.suppress(OSError):  # tests make clients hang up
            if self.tls:
                request = self.tls.wrap_socket(request, server_side=True)
            with request:
                super().finish_request(request, client_address)

    def stop(self):
        self.shutdown()
        self.server_close()


def tls_context(authority, name, folder):
    certificate, file = Certificate(name, authority), folder / "server.pem"
    file.write_text(certificate.pem + certificate.key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    context.load_verify_locations(cadata=authority.pem)
    context.verify_mode = ssl.CERT_OPTIONAL
    return context
