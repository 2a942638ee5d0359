"""Proxies and CA bundles follow the session's environment."""

import subprocess
import uuid

import pytest

from prime_lsp.llm.errors import ModelError
from prime_lsp.protocol.stored.messages import text_of
from support.model import ModelServer
from support.programs import program

pytestmark = pytest.mark.anyio


@pytest.fixture
def certificate(tmp_path):
    """Self-signed, with its key."""
    file = tmp_path / "server.pem"
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    command += f" -subj /CN={uuid.uuid4().hex}"
    command += " -addext subjectAltName=IP:127.0.0.1"
    files = ("-keyout", file, "-out", file)
    subprocess.run([program("openssl"), *command.split(), *files], check=True, capture_output=True)
    return file


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"])
async def test_private_authority_is_trusted_only_once_it_is_named(lab, certificate, variable):
    with ModelServer(certificate) as secure:
        secure.respond("ok")
        lab.use("lab/m", base_url=secure.base_url, retries=0)
        with pytest.raises(ModelError, match=r"is not trusted.*SSL_CERT_FILE"):
            await lab.ask()
        lab.env[variable] = str(certificate)
        lab.configure()
        assert text_of((await lab.ask()).content) == "ok"


async def test_authority_in_the_systems_store_is_trusted(lab, certificate, monkeypatch):
    # This moves OpenSSL's own store. The session's environment names no authority.
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    with ModelServer(certificate) as secure:
        secure.respond("ok")
        lab.use("lab/m", base_url=secure.base_url, retries=0)
        assert text_of((await lab.ask()).content) == "ok"


async def test_missing_ca_bundle_is_named(lab, tmp_path):
    lab.env["SSL_CERT_FILE"] = str(tmp_path / "gone.pem")
    lab.use("lab/m", base_url=lab.model.base_url.replace("http", "https"))
    with pytest.raises(ModelError, match=r"gone\.pem cannot be read"):
        await lab.ask()


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
async def test_request_goes_through_the_proxy(lab, variable):
    lab.env[variable] = lab.model.origin
    lab.use("lab/m", base_url="http://model.invalid/v1")
    await lab.reply("ok")
    assert lab.model.requests[0].path == "http://model.invalid/v1/chat/completions"


async def test_no_proxy_is_obeyed(lab):
    with ModelServer() as proxy:
        # 127.1 is the scripted server's address in a spelling that is not exempt by itself.
        lab.env |= {"HTTP_PROXY": proxy.origin, "NO_PROXY": "example.invalid, 127.1"}
        lab.use("lab/m", base_url=lab.model.base_url.replace("127.0.0.1", "127.1"))
        await lab.reply("ok")
        assert proxy.requests == []


async def test_this_machine_is_never_reached_through_a_proxy(lab):
    with ModelServer() as proxy:
        lab.env["HTTP_PROXY"] = proxy.origin
        lab.configure()
        await lab.reply("ok")
        assert proxy.requests == []


async def test_proxy_that_cannot_be_used_is_explained(lab):
    lab.env["HTTP_PROXY"] = lab.model.origin.replace("http", "gopher")
    lab.use("lab/m", base_url="http://model.invalid/v1")
    with pytest.raises(ModelError, match="set HTTP_PROXY to an http"):
        await lab.ask()
