import base64
import urllib.request
from pathlib import Path

import pytest

from lingxi_sdk import LingxiError, TransportError, proxy_for
from lingxi_sdk.testing import StandIn, text

from .helpers import A_TOOL, SECRET, Proxy, endpoints, leaving_nothing


def exchange(server):
    server.script(A_TOOL, text("ok"), files={"a.txt": "a"})
    result = server.client(SECRET).ask("hi")
    assert (result.text, result.files[0].path.read_text()) == ("ok", "a")


@pytest.mark.parametrize("variable", ["REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"])
def test_tls(secure, monkeypatch, variable):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    monkeypatch.setenv(variable, str(Path("ca.pem").absolute()))
    with leaving_nothing(secure):
        exchange(secure)


def test_an_untrusted_server_gets_nothing(secure, monkeypatch):
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    with pytest.raises(TransportError, match="CERTIFICATE_VERIFY_FAILED"):
        secure.client().ask("hi")
    assert secure.requests == []


def test_a_certificate_for_another_name_gets_nothing(secure):
    secure.base_url = secure.base_url.replace("127.0.0.1", "localhost")
    with pytest.raises(TransportError, match="mismatch"):
        secure.client().ask("hi")


def test_a_missing_ca_bundle_is_named(secure, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "absent.pem")
    with pytest.raises(TransportError, match=r"absent\.pem"):
        secure.client().ask("hi")


@pytest.mark.parametrize("reconnect", [False, True])
@pytest.mark.parametrize(
    ("variable", "scheme"),
    [
        ("HTTPS_PROXY", "http://"),
        ("https_proxy", ""),
        ("HTTPS_PROXY", "https://"),
        ("ALL_PROXY", "socks5h://"),
    ],
)
def test_http_and_socket_use_the_same_proxy(secure, tls, monkeypatch, variable, scheme, reconnect):
    secure.reply("socket", 0, times=reconnect)
    with Proxy(tls if scheme == "https://" else None) as proxy:
        monkeypatch.setenv(variable, scheme + proxy.address)
        exchange(secure)
    # The session call shares a connection with the socket, and the file calls share another.
    assert len(proxy.greetings) == 2 + reconnect
    assert SECRET.encode() not in proxy.relayed


def test_proxy_credentials_are_sent_to_it_and_kept_out_of_errors(secure, monkeypatch):
    with Proxy() as proxy:
        monkeypatch.setenv("HTTPS_PROXY", f"http://me:hunter2@{proxy.address}")
        exchange(secure)
    assert all(base64.b64encode(b"me:hunter2") in greeting for greeting in proxy.greetings)
    with pytest.raises(TransportError, match="ConnectionRefused") as caught:
        secure.client().ask("hi")
    assert "hunter2" not in str(caught.value)


def test_a_proxy_password_that_http_cannot_carry(secure, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://me:密码@127.0.0.1:1")
    with pytest.raises(TransportError, match="latin-1"):
        secure.client().ask("hi")


def test_no_proxy_and_plain_http_go_direct(secure, stand_in, monkeypatch):
    with Proxy() as proxy:
        monkeypatch.setenv("ALL_PROXY", proxy.address)
        exchange(stand_in)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        exchange(secure)
    assert proxy.greetings == []


def test_a_proxy_scheme_that_we_cannot_speak(secure, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks://127.0.0.1:1")
    with pytest.raises(TransportError, match="'socks' is none of"):
        secure.client().ask("hi")


@pytest.mark.parametrize("endpoint", ["session", "socket"])
@pytest.mark.parametrize("status", [302, 307])
def test_a_redirect_is_not_followed(stand_in, lingxi, endpoint, status):
    with StandIn() as elsewhere:
        target = f"{elsewhere.base_url}/api/aioffice/v1/cowork/sessions"
        stand_in.reply(endpoint, status, headers={"Location": target})
        with pytest.raises(LingxiError):
            lingxi.ask("hi")
        assert (elsewhere.requests, elsewhere.open_connections, stand_in.prompts) == ([], 0, [])


@pytest.mark.parametrize(("endpoint", "status"), [("session", 429), ("socket", 302)])
def test_one_accounts_set_cookie_never_joins_anothers(stand_in, endpoint, status):
    headers = {"Set-Cookie": "wps_sid=renewed; Domain=127.0.0.1; Path=/", "Location": "/"}
    stand_in.reply(endpoint, status, headers=headers, wps_sid="first")
    stand_in.script(text("ok"))
    stand_in.client(["first", "second"]).ask("hi")
    assert [seen.headers["cookie"] for seen in stand_in.requests[-2:]] == ["wps_sid=second"] * 2


def test_a_download_carries_no_cookie_and_nothing_carries_netrc(stand_in, monkeypatch):
    Path("netrc").write_text("machine 127.0.0.1 login me password mine")
    monkeypatch.setenv("NETRC", "netrc")
    item = {"key": "/home/lingxi/workspace/output/a.txt", "size": 1}
    stand_in.reply("list", 200, {"data": {"items": [item]}}, {"Set-Cookie": "wps_sid=new; Path=/"})
    exchange(stand_in)
    assert endpoints(stand_in)[-1] == "download"
    assert "cookie" not in stand_in.requests[-1].headers
    assert not any("authorization" in seen.headers for seen in stand_in.requests)


def test_a_server_that_closes_after_each_reply(stand_in):
    stand_in.script(text("ok"))
    lingxi = stand_in.client()
    lingxi.handshake()
    reply = {"data": {"session_id": "10000000000000001"}}
    stand_in.reply("session", 200, reply, {"Connection": "close"})
    assert lingxi.ask("hi").text == "ok"


def test_no_proxy_alone_does_not_turn_off_the_systems_proxy(monkeypatch):
    system = {"https": "http://127.0.0.1:7890"}
    monkeypatch.setattr(urllib.request, "getproxies_registry", lambda: system, raising=False)
    bypass = "intranet.test".__eq__
    monkeypatch.setattr(urllib.request, "proxy_bypass_registry", bypass, raising=False)
    monkeypatch.setenv("NO_PROXY", "localhost, .corp.test")
    assert proxy_for("https://lingxi.test") == system["https"]
    assert proxy_for("https://git.corp.test") is proxy_for("https://intranet.test") is None
    monkeypatch.setenv("NO_PROXY", "*")
    assert proxy_for("https://lingxi.test") is None
