"""The examples in the docs run, and what the docs list is what there is."""

import dataclasses
import re
import runpy
import shutil
import subprocess
import sys

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from inspector.cases import files, for_clients, for_servers
from inspector.client.client import Client
from inspector.client.links import open_link
from inspector.issuer import grants
from inspector.scenario import mailbox, script, steps
from inspector.tap.faults import FAULTS
from refserver import Settings
from refserver.events import types
from tests.support import LEGACY, MODERN, ROOT, ask, call, client_on, http_target, text_of

DOCS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture
def greeter(tmp_path, monkeypatch):
    """The examples of docs/library.md as one module, but for those that import it."""
    parts = [text for text in blocks("library.md", "python") if "from greeter" not in text]
    (tmp_path / "greeter.py").write_text("\n".join(parts))
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("revision", [LEGACY, MODERN])
async def test_the_library_examples_serve(revision, greeter):
    async with client_on("stdio", revision, app="greeter:server") as client:
        assert (await call(client, "greet"))["error"]["data"]["class"] == "capability-missing"
        assert (await call(client, "divide", a=1, b=2))["result"]["structuredContent"] == {
            "value": 0.5
        }
        assert (await call(client, "divide", a=1, b=0))["result"]["isError"]
        assert text_of(await call(client, "count_keys", a=1)) == "1"
        assert text_of(await call(client, "build", steps=1)) == "Built."
        assert (await ask(client, "resources/read", uri="notes://monday"))["result"]["contents"][0][
            "text"
        ] == "Rest."
        assert (
            len(
                (await ask(client, "prompts/get", name="review", arguments={"language": "c"}))[
                    "result"
                ]["messages"]
            )
            == 2
        )
        assert (await ask(client, "example/half", number=4))["result"]["half"] == 2
        assert (await ask(client, "days/list"))["result"]["days"] == [{"name": "monday"}]
        assert (await ask(client, "days/list", week=0))["error"]["code"] == -32602


async def test_the_jwt_example_verifies(greeter):
    example, key = runpy.run_path("greeter.py"), ec.generate_private_key(ec.SECP256R1())
    settings = example["settings_for"]("https://issuer.example", key.public_key())
    async with http_target(
        example["server"], issuer=settings.issuer, verify_token=settings.verify_token
    ) as target:
        claims = {
            "iss": settings.issuer,
            "sub": "ada",
            "aud": target.url.text,
            "scope": "notes:write",
            "exp": 2**33,
        }
        came = []
        for signer in (key, ec.generate_private_key(ec.SECP256R1())):
            headers = (("Authorization", f"Bearer {jwt.encode(claims, signer, 'ES256')}"),)
            async with open_link(dataclasses.replace(target, headers=headers)) as link:
                came.append((await Client(link, MODERN).call("tools/call", {"name": "sign"}))[1])
    assert (text_of(came[0].messages[0]), came[1].status) == ("Signed by ada.", 401)


def test_the_example_tests_pass(greeter, tmp_path):
    [example] = [text for text in blocks("library.md", "python") if "import pytest" in text]
    (tmp_path / "test_greeter.py").write_text(example)

    printed = subprocess.check_output([sys.executable, "-m", "pytest", "-q"], text=True)

    assert "3 passed" in printed


def test_the_in_process_example_prints_what_it_says(greeter):
    example = blocks("library.md", "python")[-1]
    printed = subprocess.check_output([sys.executable, "-c", example], text=True)
    assert printed.strip() == re.search(r"# prints (.*)", example)[1]


@pytest.mark.parametrize("number", range(len(blocks("cases.md", "toml"))))
def test_the_example_case_loads(number, tmp_path):
    (tmp_path / "mine.toml").write_text(blocks("cases.md", "toml")[number])
    is_for_a_client = number in (1, 2, 4)
    read_case = for_clients.read if is_for_a_client else for_servers.read

    assert len(files.load([tmp_path / "mine.toml"], read_case)) == 1


@pytest.mark.parametrize(
    ("page", "names"),
    [
        (
            "limits.md",
            [
                f"--{each.name.replace('_', '-')}"
                for each in dataclasses.fields(Settings)
                if each.metadata.get("minimum")
            ],
        ),
        ("tap.md", list(FAULTS)),
        ("authorization.md", list(grants.FAULTS)),
        ("cases.md", for_clients.WrittenResponse.__struct_fields__),
        ("cases.md", for_servers.WrittenFrame.__struct_fields__),
        ("cases.md", mailbox.KINDS),
        ("cases.md", steps.Protection.__struct_fields__),
        (
            "cases.md",
            [
                name
                for verbs in script.VERBS.values()
                for step in verbs.values()
                for name in step.__struct_encode_fields__
            ],
        ),
        (
            "captures.md",
            [
                name
                for line in (types.Header, *types.Event.__args__)
                for name in line.__struct_encode_fields__
            ],
        ),
    ],
)
def test_each_flag_fault_and_field_is_documented(page, names):
    text = (ROOT / "docs" / page).read_text()
    assert [name for name in names if f"`{name}" not in text] == []


async def test_the_examples_of_extensions_serve(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "refserver/showcase/skills", tmp_path / "skills")
    (tmp_path / "helper.py").write_text("\n".join(blocks("extensions.md", "python")))
    monkeypatch.chdir(tmp_path)

    async with client_on("stdio", MODERN, app="helper:server") as client:
        assert len((await ask(client, "skills/list"))["result"]["skills"]) == 2
        assert text_of(await call(client, "now")) == "It is noon."


def anchors_in(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", DOCS, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors_in(target)
