"""Skills and apps."""

import base64
import hashlib

from tests.inspector.checks.scripts import CACHED, both_ways, classes, error, note, play, result
from tests.inspector.checks.scripts import session as legacy_session
from tests.support import MODERN, modern

SKILLS = "io.modelcontextprotocol/skills"
MAIN = "skill://notes/SKILL.md"
OTHER = "skill://notes/a%20b/more.md"
TEXT = "---\nname: notes\ndescription: Take notes.\n---\nWrite.\n"
FIELDS = {"name": "notes", "description": "Take notes."}


def exchange(method, fields, **params):
    response = error(fields) if isinstance(fields, int) else result(**CACHED, **fields)
    return [(">", modern(method, **params)), ("<", response)]


def declaring(settings=None, **capabilities):
    declared = {"resources": {}, "extensions": {SKILLS: settings or {}}, **capabilities}
    declared = {name: value for name, value in declared.items() if value is not None}
    return exchange("server/discover", {"supportedVersions": [MODERN], "capabilities": declared})


DECLARED = declaring({"directoryRead": True})


def file(uri=MAIN, text=TEXT, **changes):
    digest = "sha256:" + hashlib.sha256(text.encode()).hexdigest()
    return {"uri": uri, "digest": digest, "size": len(text.encode()), **changes}


def entry(*files, uri=MAIN, **fields):
    return {"uri": uri, "frontmatter": FIELDS | fields, "resources": list(files or [file()])}


def listing(*entries):
    return DECLARED + exchange("skills/list", {"skills": list(entries)})


def reading(uri=MAIN, **content):
    contents = [{"uri": uri, **(content or {"text": TEXT})}]
    return exchange("resources/read", {"contents": contents}, uri=uri)


def children(uri, *names):
    resources = [{"uri": f"{uri}/{name}", "name": name} for name in names]
    return exchange("resources/directory/read", {"resources": resources}, uri=uri)


def with_line(line, **listed):
    text = TEXT.replace("---\nWrite", f"{line}\n---\nWrite")
    return listing(entry(file(text=text), **listed)) + reading(text=text)


GOOD = listing(entry())
WHOLE = listing(entry(file(), file(OTHER, "x")))
INNER = "skill://notes/inner/SKILL.md"
NESTED = entry(file(INNER), uri=INNER, name="inner")
ON_WINDOWS = "\ufeff" + TEXT.replace("\n", "\r\n")
CHANGED = ("<", note("resources/list_changed"))

APP = "ui://a/page"
PAGE = {"text": "<!DOCTYPE html>", "mimeType": "text/html;profile=mcp-app"}


def tool(settings=None, **meta):
    meta = meta or {"ui": {"resourceUri": APP} if settings is None else settings}
    tools = [{"name": "t", "inputSchema": {"type": "object"}, "_meta": meta}]
    return exchange("tools/list", {"tools": tools})


def page(settings):
    return tool() + reading(APP, **PAGE, _meta={"ui": settings})


def calling(*content):
    return exchange("tools/call", {"content": list(content)}, name="t")


def labelled(**changes):
    resource = {"uri": MAIN, **FIELDS, "mimeType": "text/markdown", **changes}
    resources = exchange("resources/list", {"resources": [resource]})
    return DECLARED + resources + exchange("skills/list", {"skills": [entry()]})


NAMESAKE = "skill://team/notes/SKILL.md"

ROWS = [
    ("skill-name-repeated", listing(entry(), entry(file(NAMESAKE), uri=NAMESAKE)), GOOD),
    ("skill-resource-mislabelled", labelled(name="SKILL.md"), labelled()),
    (
        "skill-resource-mislabelled",
        labelled(mimeType="text/plain"),
        labelled(mimeType="text/markdown; charset=utf-8"),
    ),
    ("skills-without-resources", declaring(resources=None), declaring()),
    (
        "capability-refused",
        DECLARED + exchange("skills/list", -32601),
        exchange("skills/list", -32601),
    ),
    (
        "server-capability-undeclared",
        declaring() + children("skill://a"),
        DECLARED + children("skill://a"),
    ),
    ("wrong-for-revision", DECLARED + exchange("skills/list", {}), listing()),
    ("skill-entry-invalid", listing(entry(name="other")), GOOD),
    ("skill-entry-invalid", listing(entry(description="")), listing(entry(license=None))),
    ("skill-entry-invalid", listing(entry(file(digest="ab"))), GOOD),
    ("skill-entry-invalid", listing(entry(file(), file())), WHOLE),
    ("skill-entry-invalid", listing(entry(file(), file("skill://notes/%2e%2e/x"))), WHOLE),
    (
        "skill-entry-invalid",
        listing(entry() | {"resources": None}),
        listing(entry() | {"resources": "dynamic"}) + reading(OTHER),
    ),
    (
        "skill-entry-invalid",
        DECLARED + exchange("skills/get", {"skill": entry()}, uri=INNER),
        DECLARED + exchange("skills/get", {"skill": entry()}, uri=MAIN),
    ),
    ("skill-manifest-incomplete", listing(entry(file(OTHER))), WHOLE),
    (
        "skill-manifest-incomplete",
        GOOD + reading(OTHER, text="x"),
        WHOLE + reading(OTHER, text="x"),
    ),
    (
        "skill-manifest-incomplete",
        GOOD + children("skill://notes", "SKILL.md", "new.md"),
        WHOLE + children("skill://notes", "SKILL.md", "a%20b"),
    ),
    (
        "skill-manifest-incomplete",
        listing(NESTED, entry()),
        listing(NESTED, entry(file(), file(INNER))),
    ),
    (
        "skill-too-large",
        listing(entry(file(size=2**24 + 1))),
        listing(entry(file(size=2**24))),
    ),
    (
        "skill-content-differs",
        GOOD + reading(text=TEXT.replace("Write", "Erase")),
        GOOD + reading(),
    ),
    (
        "skill-content-differs",
        listing(entry(file(text=ON_WINDOWS))) + reading(),
        listing(entry(file(text=ON_WINDOWS))) + reading(text=ON_WINDOWS),
    ),
    (
        "skill-content-differs",
        WHOLE + reading(OTHER, blob=base64.b64encode(b"y").decode()),
        WHOLE + reading(OTHER, blob=base64.b64encode(b"x").decode()),
    ),
    ("skill-content-differs", GOOD + reading(text="a"), GOOD + reading(text="[masked]")),
    (
        "skill-front-matter-differs",
        with_line("license: MIT"),
        with_line("license: MIT", license="MIT"),
    ),
    ("skill-front-matter-differs", with_line("a: no", a=True), with_line("a: no", a=False)),
    ("skill-front-matter-differs", with_line("a: 1.5", a="1.6"), with_line("a: 1.5", a="1.5")),
    (
        "skill-front-matter-differs",
        with_line("a: 2026-01-26", a="2026-01-27"),
        with_line("a: 2026-01-26", a="2026-01-26T00:00:00.000Z"),
    ),
    (
        "skill-part-missing",
        WHOLE + exchange("resources/read", -32602, uri=OTHER),
        GOOD + exchange("resources/read", -32602, uri=OTHER),
    ),
    (
        "skill-part-missing",
        GOOD + exchange("skills/get", -32602, uri=MAIN),
        GOOD + exchange("skills/get", -32602, uri=INNER),
    ),
    (
        "skill-part-missing",
        GOOD + exchange("resources/directory/read", -32602, uri="skill://notes"),
        GOOD + exchange("resources/directory/read", -32602, uri=MAIN),
    ),
    (
        "skill-directory-invalid",
        DECLARED + children("skill://a", "b/c.md"),
        DECLARED + children("skill://a", "c.md"),
    ),
    ("app-meta-invalid", tool(APP), tool({})),
    ("app-meta-invalid", tool({"visibility": "app"}), tool({"visibility": ["app"]})),
    (
        "app-meta-invalid",
        page({"csp": {"connectDomains": "https://a.example"}}),
        page({"csp": {"connectDomains": ["https://a.example"]}, "later": 1}),
    ),
    ("app-uri-not-ui", tool({"resourceUri": "https://a.example/"}), tool()),
    ("app-uri-not-ui", tool(**{"ui/resourceUri": "page.html"}), tool(**{"ui/resourceUri": APP})),
    (
        "app-resource-missing",
        tool() + exchange("resources/read", -32602, uri=APP),
        tool() + exchange("resources/read", -32602, uri="ui://other"),
    ),
    ("app-resource-missing", tool() + reading(APP, text=""), tool() + reading(APP, **PAGE)),
    (
        "app-mime-type-wrong",
        tool() + reading(APP, text="<p>", mimeType="text/html"),
        reading(APP, text="<p>", mimeType="text/html"),
    ),
    ("app-without-text", tool() + calling(), tool() + calling({"type": "text", "text": "a"})),
    (
        "app-without-text",
        tool() + calling(),
        tool({"resourceUri": APP, "visibility": ["app"]}) + calling(),
    ),
    (
        "app-setting-ignored",
        tool({"resource_uri": APP}),
        tool({"resource_uri": APP, "resourceUri": APP}),
    ),
    ("app-setting-ignored", tool({"resourceUri": APP, "csp": {}}), page({"csp": {}})),
    ("app-setting-ignored", page({"csp": {"connect_domains": []}}), page({"prefersBorder": True})),
]


@both_ways(ROWS)
def test_a_row(script, due, tmp_path):
    assert classes(script, tmp_path / "capture") == due


def test_a_file_that_may_have_changed_since_its_entry_is_only_advice(tmp_path):
    [finding] = play([*GOOD, 60, *reading(text="new")], tmp_path / "capture")
    assert (finding["class"], finding["level"]) == ("skill-content-differs", "advice")


def test_a_file_may_change_once_the_server_has_said_so(tmp_path):
    opening = legacy_session(server={"resources": {"listChanged": True}})
    assert classes([*opening, *GOOD, CHANGED, *reading(text="new")], tmp_path / "capture") == []
