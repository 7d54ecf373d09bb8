"""Every made-up secret is put together at run time, so that no scanner mistakes it for real."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.quality import redaction as benchmark
from lossless_memory import Memory
from lossless_memory.messages.redaction import redact
from tests.importing.transcripts.samples import chain, write
from tests.support import user

RANDOM = "q7Zk2Lw9Xb4Nc8Vd1Rf6Th3Yj5Um0Pa" * 2
PASSWORD = "hunter" + "2!x"
KEYS = [
    *(prefix + RANDOM for prefix in ("sk-ant-api03-", "sk-proj-", "sk-", "ghp_", "github_pat_")),
    *(
        prefix + RANDOM
        for prefix in ("glpat-", "AIza", "xoxb-1", "sk_live_", "npm_", "hf_", "gsk_")
    ),
    "AKIA" + RANDOM[:16].upper(),
    ".".join(["eyJ" + RANDOM, "eyJ" + RANDOM, RANDOM]),
]
PEM = "\n".join(
    ["-----BEGIN RSA " + "PRIVATE KEY-----", RANDOM, RANDOM, "-----END RSA PRIVATE KEY-----"]
)


@pytest.mark.parametrize("key", [*KEYS, PEM, PEM.rpartition("\n")[0]], ids=lambda key: key[:8])
@pytest.mark.parametrize("around", ["{}", "Use {} now.", "KEY={}\n", 'x = "{}"', "a\\n{}"])
def test_a_key_goes_wherever_it_stands(key, around):
    text, count = redact(around.format(key))
    assert (count, RANDOM[:12].lower() in text.lower()) == (1, False)
    assert text.startswith(around.partition("{}")[0] + "[REDACTED:")
    assert redact(text) == (text, 0)


@pytest.mark.parametrize(
    "around",
    [
        "postgres://app:{}@db.example.com/shop",
        "redis://:{}@localhost",
        "DB_PASSWORD={}\nDB_HOST=localhost",
        "     3→export SMTP_PASS='{}'",
        "db_password={}",
        "PGPASSWORD={} psql",
        "AWS_SECRET_ACCESS_KEY = {}",
        "  POSTGRES_PASSWORD: {}",
        'config(password: "{}")',
        "A=1\\nAPI_TOKEN={}\\nB=2",
        "mysql --password={} shop",
    ],
)
def test_a_password_goes_and_its_surroundings_stay(around):
    assert redact(around.format(PASSWORD)) == (around.format("[REDACTED:secret]"), 1)


SPELLINGS = Path(benchmark.__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()


@pytest.mark.parametrize("value", benchmark.VALUES)
def test_each_spelling_loses_its_secret_and_nothing_else(value):
    lines = [line.replace("\\n", "\n") for line in SPELLINGS]
    redacted = [redact(line.replace("§", value))[0] for line in lines]
    assert [text.replace("[REDACTED:secret]", "§") for text in redacted] == lines


@pytest.mark.parametrize(
    "line",
    [
        "GITHUB_TOKEN={}",
        "  password: {}\n",
        "mysql -p{} shop",
        "psql --password {} shop",
        "ENV DB_PASSWORD {}",
        "helm install db --set auth.rootPassword={}",
        'os.environ.setdefault("DB_PASSWORD", "{}")',
        'api_key: SecretStr = SecretStr("{}")',
        'PASSWORD = (\n    "{}"\n)',
        "- name: DB_PASSWORD\n  # Rotated in May.\n  value: {}",
        "- name: DB_PASSWORD\n  value: >-\n    {}",
        'The password is "{}".',
        'echo "bob:{}" | chpasswd',
    ],
)
def test_a_plain_word_goes_where_nothing_else_can_stand(line):
    assert redact(line.format("swordfish")) == (line.format("[REDACTED:secret]"), 1)


def test_base64_in_a_url_goes_with_its_slashes():
    url = "redis://:{}@cache/0 and http://localhost:4000/{}/@me"
    assert redact(url.format(f"a/{RANDOM}", RANDOM)) == (url.format("[REDACTED:secret]", RANDOM), 1)


def test_fields_keys_and_arguments_of_json():
    given = {
        "env": [
            {"name": "DB_PASSWORD", "value": "swordfish"},
            {"name": "MODE", "value": "dev2024"},
        ],
        "argv": ["migrate", "--password", PASSWORD, "--all"],
        "quota": {KEYS[0]: 1, KEYS[0] + "x": 2},
        "headers": {"Authorization": f"Basic {RANDOM}", "password": 123456},
        "logprobs": [{"token": "Hello"}],
        "next_page_token": RANDOM,
    }
    redacted, count = redact(given)
    assert redacted == given | {
        "env": [{"name": "DB_PASSWORD", "value": "[REDACTED:secret]"}, given["env"][1]],
        "argv": ["migrate", "--password", "[REDACTED:secret]", "--all"],
        "quota": {"[REDACTED:anthropic]": 1, "[REDACTED:anthropic] 1": 2},
        "headers": {"Authorization": "[REDACTED:secret]", "password": "[REDACTED:secret]"},
    }
    assert count == 6


PIECES = [
    *("password", "API_KEY", "token", "--secret", "curl -u a:", "mysql -p", "Bearer ", "value: "),
    *(" ", "\n", "=", ": ", '"', "'", "\\", ",", "(", "]", "://a:", "@b", PASSWORD, KEYS[0], "é"),
]


@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_redacting_again_changes_nothing(text):
    redacted, _ = redact({text: [text], "password": text})
    assert redact(redacted) == (redacted, 0)


def test_json_in_a_string_stays_json():
    arguments = json.dumps({"text": f'A=1\nSECRET="{PASSWORD}"\n{PEM}', "password": PASSWORD})
    text, count = redact(arguments)
    assert (count, json.loads(text)["password"]) == (3, "[REDACTED:secret]")


@pytest.mark.parametrize(
    "text",
    [
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "id=3f2b8c1e-7a4d-4e9b-b6f0-1c2d3e4f5a6b CACHE_KEY=9fceb02d0ae598e95dc970b7",
        "https://example.com:8080/a@b and git@github.com:a/b",
        "PWD=/home/al MAX_TOKENS=4096 API_KEY=$API_KEY PASSWORD= TOKEN=<your token>",
        "connect(password=args.password, api_key=load(), token=token)",
        'tests_pass: 412/415, first_pass=1, STORAGE_KEY = "user-preferences"',
        "To turn it off, pass `safe=False`. A record is identified by 'name'.",
        "private_key = Ed448PrivateKey.from_private_bytes(data)",
        "--- PASS: TestParse2 (0.00s), render_pass: GBuffer01, pass: 2024-01-03T10:00",
        "docker run --name mongo -p 27017:27017 mongo",
        "Now login and run mkdir -p build/out",
        "Use the --password prompt, as --password exposes it. No --api-key argument is needed.",
        "password: str, secret: Option<String>",
        "The task-runner-with-a-very-long-name asks for a password: see the docs.",
    ],
)
def test_hashes_code_and_prose_stay(text):
    assert redact(text) == (text, 0)


def test_the_library_is_lossless_until_asked(memory, tmp_path):
    path = write(tmp_path / "log.jsonl", chain(user(f"Use {KEYS[0]}.")))
    memory.import_file(path)
    [done] = memory.scope("careful").import_file(path, redact=True)
    assert (len(memory.grep(RANDOM)), done.redacted) == (1, 1)
    assert not memory.scope("careful").grep(RANDOM)
    assert memory.import_file(path, redact=True)[0].added == 0
    assert memory.scope("careful").import_file(path)[0].added == 0


def test_the_setting_covers_every_way_in(tmp_path):
    said = f"Use {KEYS[0]}."
    with Memory.open("memory://", embedder=None, config={"redact": True}) as memory:
        memory.conversation("a").append(user(said))
        assert [len(memory.conversation("b").sync([user(said)])) for _ in "12"] == [1, 0]
        memory.consolidate(memory.remember(said).id, f"So: {said}")
        memory.memorize(said)
        memory.import_file(write(tmp_path / "chat.jsonl", [user(said)]))
        assert (len(memory.grep("[REDACTED:anthropic]")), memory.grep(RANDOM)) == (6, [])
