"""How a site reaches its portal: TLS with a private authority, and through a proxy. All servers are on loopback."""

import datetime
import select
import socket
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from computations.errors import BadInput
from workers.site.link import Address, Connection, Unreachable


@pytest.fixture
def serve():
    servers = []

    def start(handler, context=None):
        handler.log_message = lambda *arguments: None
        servers.append(server := ThreadingHTTPServer(("127.0.0.1", 0), handler))
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server.server_port

    yield start
    for server in servers:
        server.shutdown()


@pytest.fixture
def portal(serve, tmp_path, monkeypatch):
    for name in ("https_proxy", "HTTPS_PROXY", "no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=localhost"), datetime.timedelta(1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (tmp_path / "ca.pem").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")

    class Portal(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(302 if self.path.endswith("moved") else 200)
            self.send_header("Location", "/")
            self.end_headers()
            self.wfile.write(self.headers["Authorization"].encode())

    return Address(portal=f"https://localhost:{serve(Portal, context)}", token="secret", ca_file=tmp_path / "ca.pem")


def test_a_private_authority_is_trusted_only_when_named(portal):
    assert Connection(portal).request("/peers") == b"Bearer secret"
    with pytest.raises(Unreachable, match="CERTIFICATE_VERIFY_FAILED"):
        Connection(portal.model_copy(update={"ca_file": None})).request("/peers")


def test_the_token_follows_no_redirect(portal):
    with pytest.raises(BadInput, match="302"):
        Connection(portal).request("/moved")


def test_requests_are_tunnelled_through_the_proxy_of_the_environment(portal, serve, monkeypatch):
    seen = []

    class Proxy(BaseHTTPRequestHandler):
        def do_CONNECT(self):
            seen.append((self.path, self.headers["Proxy-Authorization"], self.headers["Authorization"]))
            with socket.create_connection(("127.0.0.1", int(self.path.split(":")[1]))) as onward:
                self.send_response(200)
                self.end_headers()
                other = {self.connection: onward, onward: self.connection}
                while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
                    other[source].sendall(data)

    monkeypatch.setenv("HTTPS_PROXY", f"http://site:p%40ss@127.0.0.1:{serve(Proxy)}")
    assert Connection(portal).request("/peers") == b"Bearer secret"
    assert seen == [(portal.portal.removeprefix("https://"), "Basic c2l0ZTpwQHNz", None)]


@pytest.mark.parametrize(
    "url", ["http://portal.example", "http://localhost.example", "portal.example", "ftp://localhost"]
)
def test_plain_http_beyond_loopback_is_refused_before_any_connection(url):
    with pytest.raises(BadInput, match="https://"):
        Connection(Address(portal=url))
