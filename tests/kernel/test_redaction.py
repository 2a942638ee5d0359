"""Secrets reach programs, and never a model, a log, stored output, an export or the harness."""

import base64
import itertools
import json
import random
import subprocess
import textwrap
from urllib.parse import quote, urlencode

import pytest

from prime_lsp.settings.secrets import Secrets, secrets_in
from support.changes import lay_out
from support.model import cell

VALUES = {
    "ANTHROPIC_AUTH_TOKEN": "auth-0123456789",
    "MAPS_API_KEY": "mapped-0123456789",
    "DEPLOY": "ghp_" + "a1" * 18,
}
ENV_FILE = (
    "\ufeffexport STRIPE_SECRET='stripe-0123456789' # live\r\n\r\nMODE=development\r\n"
    'DATABASE_URL="postgres://app:hunter2hunter2@db/app"\r\nDEBUG=true\r\n'
)
SECRETS = [*VALUES.values(), "stripe-0123456789", "hunter2hunter2", "nested-0123456789"]


def test_no_secret_is_sent_or_stored_and_programs_get_the_real_values(prime, model):
    prime.env |= VALUES
    prime.configure(kernel={"max_output_chars": 2000})
    lay_out(prime.project, {".env": ENV_FILE, "web/.env.local": "API_TOKEN=nested-0123456789"})
    lay_out(prime.project, {"AGENTS.md": "Deploy with stripe-0123456789."})
    model.respond("Fine.", purpose="llm")
    shown, length, *_ = prime.cells(
        "!cat .env; grep -r TOKEN web",
        "import os; key = os.environ['MAPS_API_KEY']; len(key)",
        "!env",
        "print('x' * 990 + key + 'y' * 3000 + key + 'z' * 990)",
        "import time\nfor x in (key[:9], key[9:]): print(x, end='', flush=True); time.sleep(0.1)",
        "await llm(await read('.env'), system=key)",
        "rlm.harness.create_memory('Keys', await read('.env'))",
        "raise ValueError(key)",
    )
    assert "postgres://app:[redacted]@db/app" in shown and "MODE=development" in shown
    assert length == "17"
    prime.run("export", prime.session, "-o", "a.html")
    prime.client("prime.chat", sessionId=prime.session, text="/export b.md")
    exports = [prime.project / "a.html", prime.project / "b.md"]
    assert [path.stat().st_mode & 0o777 for path in exports] == [0o600] * 2
    stored = [*prime.home.rglob("*.jsonl"), *prime.home.rglob("*.txt"), *prime.home.rglob("*.md")]
    assert any(path.parents[1].name == "cell-output" for path in stored)
    texts = [path.read_text() for path in (*stored, *exports, prime.home / "daemon.log")]
    texts += [str(request.body) for request in model.requests] + [str(prime.client.events)]
    assert [
        part for secret in SECRETS for part in (secret[:9], secret[-12:]) if part in str(texts)
    ] == []


def test_a_secret_is_redacted_however_python_or_grep_shows_its_file(warm):
    body = [
        "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj",
        "MzEfYyjiWA4R4/M2bS1G",
    ]
    key = ["-----BEGIN PRIVATE KEY-----", *body, "-----END PRIVATE KEY-----"]
    env = (
        'KEY="' + r"\n".join(key) + '"\nTOKEN=back\\slash-1234\nSECRET="first-line\nsecond-line"\n'
    )
    lay_out(warm.project, {".env": env, "other.pem": "\n".join(key).replace("MI", "NJ")})
    ways = ("await read('.env')", "open('.env').readlines()", "!grep -n '' .env")
    shown = "".join(warm.cells(*ways, "open('other.pem').readlines()"))
    parts = (body[0][9:30], body[1], "slash-1234", "first-line", "second-line")
    assert [part for part in parts if part in shown] == []


def test_an_export_leaves_out_a_secret_that_was_not_one_when_it_was_logged(warm):
    warm.model.script(cell("print('later-0123456789')"), "Done.")
    session = warm.client.ask("Go.")["sessionId"]
    lay_out(warm.project, {".env": "TOKEN=later-0123456789\n"})
    assert "later-0123456789" not in warm.run("export", session).stdout


@pytest.mark.parametrize(
    "code",
    [
        "await write('.env', 'TOKEN=[redacted]\\nNEW=1\\n')",
        "await edit('.env', 'TOKEN=[redacted]', 'TOKEN=[redacted]\\nNEW=1')",
        "await edit('.env', (await read('.env')).strip(), 'TOKEN=[redacted]')",
        "!printf 'NEW=1\\nTOKEN=[redacted]\\n' > .env",
        "open('.env', 'w').write('TOKEN=\"[redacted]\"')",
    ],
)
def test_a_placeholder_never_stays_in_place_of_a_real_value(warm, code):
    lay_out(warm.project, {".env": "TOKEN=real-0123456789\n"})
    [output] = warm.cells(code)
    text = (warm.project / ".env").read_text()
    assert "real-0123456789" in text and "[redacted]" not in text
    assert "only stands for a secret" in output


@pytest.mark.parametrize("mode", ["workspace", "full"])
def test_a_secret_in_any_file_is_put_back_or_else_the_user_is_told(warm, mode):
    text = "db:\r\n  password: real-0123456789\r\n"
    lay_out(warm.project, {".env": "TOKEN=real-0123456789", "a.yaml": text, "b.yaml": text})
    lines = "'db:\\r\\n  %s: [redacted]\\r\\n  port: 1\\r\\n'"
    warm.cells(f"!printf {lines} password > a.yaml; printf {lines} pw > b.yaml", permissions=mode)
    assert (warm.project / "a.yaml").read_bytes().decode() == text + "  port: 1\r\n"
    [notice] = warm.client.entries(warm.session, "notice")
    assert "`/undo b.yaml` restores it" in notice["text"]


@pytest.mark.quick
@pytest.mark.parametrize(
    ("name", "value", "secret"),
    [
        ("GITHUB_TOKEN", "0123456789", "0123456789"),
        ("db_password", "correct horse", "correct horse"),
        ("ANYTHING", "AKIA" + "A1" * 8, "AKIA" + "A1" * 8),
        ("REDIS_URL", "redis://:s3cr3tpass@host", "s3cr3tpass"),
        ("AWS_SECRET_ACCESS_KEY", "/Kx9+bPxRfiCYz", "/Kx9+bPxRfiCYz"),
        ("HOOK_WEBHOOK_URL", "https://chat.example/T1/" + "x1" * 12, "x1" * 12),
        ("REPOSITORY", f"https://{'t0' * 12}@forge.example/app", "t0" * 12),
        ("JDBC_URL", "jdbc:postgresql://db/app?user=a&password=Zebra7horse", "Zebra7horse"),
        ("DB", "Server=db;Password=Str0ngPassw0rd;", "Str0ngPassw0rd"),
        ("SORT_KEY", "created_at", None),
        ("S3_KEY", "report.csv", None),
        ("MAX_TOKENS", "100000000", None),
        *((name, "true", None) for name in ("USE_AUTH", "SECRET")),
        ("AUTH_MODE", "anything-at-all", None),
        ("SECRET_ENV", "development", None),
        ("POSTGRES_PASSWORD", "postgres", None),
        ("PWD", "/home/user/project", None),
        ("SSH_AUTH_SOCK", "/run/user/1000/ssh", None),
        ("GITHUB_SHA", "a1" * 20, None),
        ("MONKEY", "chimpanzee", None),
        ("TOKENIZERS_PARALLELISM", "disabled-here", None),
    ],
)
def test_what_looks_secret(name, value, secret):
    assert set(secrets_in(name, value)) == ({secret} if secret else set())


@pytest.mark.quick
@pytest.mark.parametrize("secret", ["hunter2?", 'p@ss/wörd "1">>>', "ghp_" + "a1~" * 12])
def test_a_secret_is_redacted_in_a_url_in_json_and_in_base64(secret):
    redact = Secrets(lambda: [secret]).redact
    assert redact(f"db://app:{quote(secret, safe='')}@db") == "db://app:[redacted]@db"
    assert redact(urlencode({"key": secret, "page": 2})) == "key=[redacted]&page=2"
    assert redact(json.dumps([secret])) == '["[redacted]"]'
    for encode in (base64.b64encode, base64.urlsafe_b64encode):
        for user in ("", "a:", "bob:"):
            before, _, after = redact(encode(f"{user}{secret}".encode()).decode()).partition(
                "[redacted]"
            )
            assert len(before) <= len(user) + 2 and len(after.rstrip("=")) <= 1


@pytest.mark.quick
@pytest.mark.parametrize(
    ("width", "ending"), [(76, "\n"), (64, "\r\n"), (76, "\\n"), (60, "',\n '"), (76, "\n     7\t")]
)
def test_a_secret_is_redacted_wherever_base64_wraps_it_and_a_stream_is_cut(width, ending):
    rng = random.Random(1)
    for secret in ("hunter2-hunter2", "sk-" + rng.randbytes(50).hex()):
        secrets = Secrets(lambda: [secret])  # noqa: B023
        for before in range(60):
            whole = base64.b64encode(f"{'#' * before}{secret}{'#' * 9}".encode()).decode()
            text = "".join(line + ending for line in textwrap.wrap(whole, width))
            shown = secrets.redact(text)
            start, _, end = shown.replace(ending, "").partition("[redacted]")
            assert len(start) <= before * 4 // 3 + 1 and len(end) <= 16
            if not ending.endswith("\t"):  # A cut within a line's number is not followed.
                assert in_pieces(secrets, text, rng, shortest=20) == shown


@pytest.mark.parametrize(
    "command",
    [
        *("xxd", "xxd -g1 -u", "xxd -c 32 -g4", "hexdump", "hexdump -C", "hexdump -c", "od"),
        *("od -c", "od -a", "od -x", "od -Ax -tx1z", "od -An -c", "od -An -tx1", "od -c -tx1"),
        "od -bc",
    ],
)
def test_a_dump_shows_all_but_the_secret_wherever_the_file_or_the_stream_is_cut(command):
    """Two secrets of one length must leave the same text, which is then free of both."""
    rng = random.Random(1)

    def dumped(secret, before):
        data = f"\ufeff{'#' * before}KEY={secret}\r\nDEBUG=1\r\n".encode()
        return subprocess.check_output(command.split(), input=data).decode()

    for size, before in itertools.product((4, 9, 30), range(64, 81, 3)):
        pair = [rng.randbytes(size).hex() for _ in "ab"]
        secrets = Secrets(lambda: pair)  # noqa: B023
        for part in (slice(6), slice(-6, None), slice(None)):
            one, other = (dumped(secret[part], before) for secret in pair)
            shown = secrets.redact(one)
            assert shown == secrets.redact(other) and shown[:50] == one[:50]
        assert secrets.redact(repr(f"\n{one}")) == secrets.redact(repr(f"\n{other}"))
        assert secrets.redact(harmless := dumped("plain", before)) == harmless
        for cut in rng.sample([at for at in range(len(one)) if one[at - 1] != "\n"], 20):
            first, held = secrets.redact_stream(one[:cut], final=False)
            assert first + secrets.redact(held + one[cut:]) == shown


@pytest.mark.quick
@pytest.mark.parametrize("text", ["Choose:\n  1) a\n > ", "  50", "0", "001 Go? ", "  12 34\n 0"])
def test_a_prompt_with_no_newline_is_not_held_back_as_part_of_a_dump(text):
    assert Secrets(lambda: ["~hunter2-hunter2"]).redact_stream(text, final=False) == (text, "")


@pytest.mark.quick
def test_a_secret_is_redacted_in_hex_and_when_a_third_of_it_is_cut_off():
    data = (secret := "Zq7Kx9Wm2Pv4Rt8Yb3Nc6Hd1").encode()
    secrets = Secrets(lambda: [secret])
    for shown in (data.hex(), data.hex(" "), secret[:16], secret[1:], secret[-16:]):
        assert secrets.redact(f"<{shown}>") == "<[redacted]>"
    wrapped = subprocess.check_output(["od", "-An", "-tx1", "-w30"], input=b"#" * 20 + data)
    assert "64" not in secrets.redact(wrapped.decode().replace(" ", ""))


@pytest.mark.quick
def test_the_end_of_a_secret_is_redacted_in_a_stream_and_that_of_a_phrase_is_not():
    rng = random.Random(1)
    key = rng.randbytes(20).hex()
    secrets = Secrets(lambda: [key, "my-access-token"])
    for cut in range(1, 21):
        text = f"<{key[cut:]}> an access-token"
        assert in_pieces(secrets, text, rng, shortest=7) == "<[redacted]> an access-token"


@pytest.mark.quick
def test_an_end_is_redacted_unless_other_text_would_have_it_too():
    rare = ["ghp_R8x2LmQ4vT9zKp1WcYbNdHsJfGaEuXoPiZtV", "correct-horse-battery-staple"]
    rare += ["django-insecure-x7k2#abcdefqwrtzuiopnmlkjh", "key-738291046551928374650193"]
    nil = "00000000-0000-0000-0000-000000000000"
    common = ["admin_password123", "my-localhost:8000", f"dev-{nil}", "minio-1234567890123"]
    secrets = Secrets(lambda: rare + common)
    assert {secrets.redact(secret[-20:]) for secret in rare} == {"[redacted]"}
    code = f"user_password123 http://localhost:8000 {nil} card-1234567890123456"
    assert secrets.redact(code) == code


def test_the_model_can_look_for_a_bom_in_a_dot_env_without_seeing_its_secret(warm):
    (warm.project / ".env").write_bytes("\ufeffDB_PASSWORD=pässword-of-ours\r\nA=1\r\n".encode())
    [result] = warm.cells("!xxd .env")
    assert result.splitlines() == [
        "00000000: efbb bf44 425f 5041 5353 574f 5244 3d[redacted]  [redacted]",
        "00000010: [redacted]  [redacted]",
        "00000020: 0d0a 413d 310d 0a                        ..A=1..",
    ]


def in_pieces(secrets, rest, rng, shortest=1):
    held, shown = "", ""
    while rest:
        cut = rng.randint(shortest, 30)
        part, held = secrets.redact_stream(held + rest[:cut], final=cut >= len(rest))
        rest, shown = rest[cut:], shown + part
    return shown


@pytest.mark.quick
def test_a_stream_is_redacted_alike_however_it_is_cut():
    rng = random.Random(1)
    key = f"-----BEGIN PRIVATE KEY-----\n{'A' * 64}\nBBB=\n-----END PRIVATE KEY-----"
    values = ["abababab", "abababab-longer-than-twenty-characters", "babababa-x"]
    secrets = Secrets(lambda: values)
    for _ in range(500):
        text = "".join(rng.choices([*values, key, "a", "b", "ab", " ", "-", "\n"], k=12))
        shown = in_pieces(secrets, text, rng)
        assert shown == secrets.redact(text)
        assert "AAAA" not in shown and not any(value in shown for value in values)
