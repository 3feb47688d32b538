"""A folder of skills, served through real bytes."""

import base64
import hashlib
import json
import os
import re
import subprocess
from urllib.parse import quote

import pytest

from refserver import Server
from refserver.extensions.skills import serve_skills
from tests.support import MODERN, ROOT, ask, class_of, client_on, forked, run_cli

TEXT = "---\nname: notes\ndescription: Take notes.\n---\nWrite.\n"
MAIN = "skill://team/notes/SKILL.md"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "skills/team/notes").mkdir(parents=True)
    (tmp_path / "skills/team/notes/SKILL.md").write_text(TEXT)
    (tmp_path / "secret.txt").write_text("secret")
    return tmp_path / "skills"


def serving(folder, **settings):
    server = Server("test")
    serve_skills(server, folder)
    return client_on("modern-http", MODERN, server, **settings)


def bytes_of(response):
    [contents] = response["result"]["contents"]
    return contents["text"].encode() if "text" in contents else base64.b64decode(contents["blob"])


async def test_each_file_has_the_digest_and_size_of_the_bytes_that_are_served(folder):
    files = {
        "SKILL.md": ("\ufeff" + TEXT.replace("\n", "\r\n")).encode(),
        "a {b}#ü/100%.png": b"\x89PNG\0\xff",
        "empty": b"",
        "inner/SKILL.md": TEXT.replace("notes\n", "inner\n").encode(),
    }
    for name, content in {**files, ".env": b"TOKEN=1"}.items():
        path = folder / "team/notes" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content)

    async with serving(folder) as client:
        (folder / "team/notes/empty").write_text("changed later")
        outer, inner = (await ask(client, "skills/list"))["result"]["skills"]
        assert (await ask(client, "skills/get", uri=MAIN))["result"]["skill"] == outer
        served = [
            await ask(client, "resources/read", uri=each["uri"]) for each in outer["resources"]
        ]

    assert outer["frontmatter"] == {"name": "notes", "description": "Take notes."}
    assert inner["resources"] == outer["resources"][-1:]
    assert list(map(bytes_of, served)) == list(files.values())
    assert [(each["digest"], each["size"]) for each in outer["resources"]] == [
        ("sha256:" + hashlib.sha256(content).hexdigest(), len(content))
        for content in files.values()
    ]


async def test_a_directory_has_its_direct_children_in_pages(folder):
    (folder / "team/notes/templates").mkdir()
    async with serving(folder, page_size=1) as client:

        async def read(uri, **cursor):
            return (await ask(client, "resources/directory/read", uri=uri, **cursor))["result"]

        first = await read("skill://team/notes")
        second = await read("skill://team/notes", cursor=first["nextCursor"])
        assert (await read("skill://team/notes/templates"))["resources"] == []
        assert (await read("skill://team"))["resources"][0]["uri"] == "skill://team/notes"

    assert [
        (each["name"], each["mimeType"]) for each in first["resources"] + second["resources"]
    ] == [
        ("notes", "text/markdown"),
        ("templates", "inode/directory"),
    ]
    assert "nextCursor" not in second


async def test_no_path_leaves_the_folder_and_each_refusal_says_why(folder):
    ways_out = ["../../../secret.txt", "%2e%2e/%2e%2e/%2e%2e/secret.txt", "..%2F..%2F..", "", "\0"]
    async with serving(folder) as client:
        for method in ("resources/read", "resources/directory/read", "skills/get"):
            for way in ways_out:
                response = await ask(client, method, uri=f"skill://team/notes/{way}")
                assert response["error"]["code"] == -32602
                assert "has the URI" in response["error"]["data"]["detail"]

        assert class_of(await ask(client, "skills/list", cursor="x")) == "invalid-cursor"
        assert class_of(await ask(client, "skills/get")) == "invalid-params"


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("../../../secret.txt", "leads out of"),
        ("../../..", "leads out of"),
        ("..", "a folder that contains it"),
        ("nowhere", "No such file"),
        ("link", "Too many levels"),
    ],
)
def test_a_bad_link_is_refused(target, cause, folder):
    (folder / "team/notes/link").symlink_to(target)
    with pytest.raises(ValueError, match=f"link: .*{cause}"):
        serve_skills(Server("test"), folder)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"# Notes\n", "its first line must be ---"),
        (b"---\nname: notes\n", "no closing line"),
        (b"---\n- notes\n---\n", "not a mapping"),
        (b"---\nname: notes\n---\n", "the description is missing"),
        (b"---\nname: notes\ndescription: Use when: always\n---\n", "not YAML: on line 3"),
        (TEXT.replace("\n", "\r").encode(), "its lines end with CR alone"),
        (TEXT.replace("description: ", "description:\xa0").encode(), "a no-break space"),
        (b"---\nname: notes\nname: notes\n---\n", "the key 'name' twice"),
        (b"---\nname: !!python/object/apply:os.getcwd []\n---\n", "alias or tag"),
        (b"---\nname: &a notes\ndescription: *a\n---\n", "alias or tag"),
        (b"---\na: " + b"[" * 5000 + b"\n---\n", "nested too deeply"),
        (TEXT.replace("name: notes", "name: My_Notes").encode(), "is not lowercase letters"),
        (TEXT.replace("name: notes", "name: other").encode(), "differs from its folder's"),
        (TEXT.replace("Take notes.", "x" * 1025).encode(), "the limit is 1,024"),
        (TEXT.encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_skill_is_refused_with_its_file_and_the_cause(content, cause, folder):
    path = folder / "team/notes/SKILL.md"
    path.write_bytes(content)
    with pytest.raises(ValueError, match=f"{re.escape(str(path))}: .*{cause}"):
        serve_skills(Server("test"), folder)


def test_a_folder_that_cannot_be_served_whole_is_refused(folder):
    def refusal(path=folder):
        with pytest.raises(ValueError, match="skills") as raised:
            serve_skills(Server("test"), path)
        return str(raised.value)

    assert "No such file" in refusal(folder / "nowhere")

    os.mkfifo(folder / "team/notes/pipe")
    assert "not a regular file" in refusal()
    (folder / "team/notes/pipe").unlink()

    for number in range(512):
        (folder / f"team/notes/{number}").touch()
    assert "over the limit of 512 files" in refusal()

    (folder / "team/notes/SKILL.md").rename(folder / "team/notes/skill.md")
    assert "must be exactly SKILL.md" in refusal()


def add_skill(path, description="Take notes."):
    path.mkdir(parents=True)
    text = TEXT.replace("name: notes", f"name: {path.name}").replace("Take notes.", description)
    (path / "SKILL.md").write_text(text)


def test_the_sound_skills_are_served_and_each_other_is_named_with_its_cause(
    folder, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    add_skill(folder / "far/long", "x" * 1068)
    add_skill(folder / "linked")
    (folder / "linked/z").symlink_to(tmp_path / "secret.txt")
    (tmp_path / "app.py").write_text(
        "from refserver import Server\n"
        "from refserver.extensions.skills import serve_skills\n"
        f"server = Server('test')\nserve_skills(server, {str(folder)!r})\n"
    )
    command = forked("refserver", "stdio", "--app", "app:server")

    listed = json.loads(
        run_cli("refinspect", "list", "--json", "--", *command, cwd=tmp_path).stdout
    )
    assert [skill["uri"] for skill in listed["skills"]] == [MAIN]
    assert [resource["uri"] for resource in listed["resources"]] == [MAIN]

    said = subprocess.run(command, input="", capture_output=True, text=True).stderr
    assert "long/SKILL.md: the description has 1,068 characters; the limit is 1,024" in said
    assert "linked/z: it is a link that leads out of" in said

    with pytest.raises(ValueError, match="1,068 characters"):
        serve_skills(Server("test"), folder, strict=True)


async def test_a_faulty_skill_spoils_neither_one_around_it_nor_one_inside_it(folder):
    add_skill(folder / "team/notes/bad", "")
    add_skill(folder / "outer", "")
    add_skill(folder / "outer/inner")

    async with serving(folder) as client:
        inner, notes = (await ask(client, "skills/list"))["result"]["skills"]
        outer = (await ask(client, "resources/directory/read", uri="skill://outer"))["result"]

    assert inner["uri"] == "skill://outer/inner/SKILL.md"
    assert [each["uri"] for each in outer["resources"]] == ["skill://outer/inner"]
    assert [each["uri"] for each in notes["resources"]] == [MAIN, "skill://team/notes/bad/SKILL.md"]


@pytest.mark.parametrize(
    "name",
    ["Screenshot at 9.41.00\u202fAM.png", "a\u3000b.md", "a\xa0b", "\U0001f469\u200d\U0001f4bb"],
)
async def test_a_name_may_have_any_space_or_joiner(name, folder):
    (folder / "team/notes" / name).write_text("kept")
    (folder / "team/notes/Icon\r").touch()

    async with serving(folder) as client:
        [skill] = (await ask(client, "skills/list"))["result"]["skills"]
        [uri] = {each["uri"] for each in skill["resources"]} - {MAIN}
        assert uri == f"skill://team/notes/{quote(name)}"
        assert bytes_of(await ask(client, "resources/read", uri=uri)) == b"kept"


async def test_the_front_matter_is_read_as_yaml_1_2(folder):
    more = "metadata: {a: no, b: 2026-01-26, c: 012, d: 1e3, e: '1.0', 1: true, f: }\n---\nWrite"
    (folder / "team/notes/SKILL.md").write_text(TEXT.replace("---\nWrite", more))

    async with serving(folder / "team/notes") as client:
        [skill] = (await ask(client, "skills/list"))["result"]["skills"]
    assert skill["uri"] == "skill://notes/SKILL.md"
    assert skill["frontmatter"]["metadata"] == {
        "a": "no",
        "b": "2026-01-26",
        "c": 12,
        "d": 1000,
        "e": "1.0",
        "1": True,
        "f": None,
    }


def test_the_extensions_use_only_the_public_api_and_the_core_does_not_know_them():
    for path in (ROOT / "refserver/extensions").glob("*.py"):
        assert not re.search(r"(from|import) refserver\.(?!extensions)", path.read_text()), path

    for folder in ("core", "features", "handlers", "lifecycles", "protocol", "transports"):
        for path in (ROOT / "refserver" / folder).rglob("*.py"):
            assert not re.search(r"(?i)skill|ui://|mcp-app", path.read_text()), path


def test_the_inspector_lists_the_showcases_skills_and_checks_a_file():
    server = ["--", *forked("refserver", "stdio", "--app", "refserver.showcase.whole_suite:server")]

    listed = run_cli("refinspect", "list", *server).stdout.decode()
    assert re.search(
        r"2 skills\n  skill://file-a-bug/SKILL.md\n.*\n      SKILL.md \(\d+ bytes", listed
    )
    assert len(json.loads(run_cli("refinspect", "list", "--json", *server).stdout)["skills"]) == 2

    read = run_cli("refinspect", "call", "--resource", "skill://three-rules/SKILL.md", *server)
    assert read.stdout.startswith(b"---\nname: three-rules")
