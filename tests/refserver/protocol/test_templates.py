import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from refserver import Server
from refserver.protocol.templates import Template
from tests.support import MODERN, ask, client_on


@pytest.mark.parametrize(
    ("template", "uri", "values"),
    [
        ("a://{+dir}/{file}", "a://a/b/c", {"dir": "a/b", "file": "c"}),
        ("a://{name}.{ext}", "a://x.y.z", {"name": "x", "ext": "y.z"}),
        ("a://{name}{.ext}", "a://x.txt", {"name": "x", "ext": "txt"}),
        ("a://{name}{.ext}", "a://x", {"name": "x"}),
        ("a://h{/x,y}", "a://h/1/2", {"x": "1", "y": "2"}),
        ("a://h{/x,y}", "a://h/1", {"x": "1"}),
        ("a://h{/parts*}", "a://h/1/b%20c", {"parts": ["1", "b c"]}),
        ("a://{x,y}", "a://1,2", {"x": "1", "y": "2"}),
        ("a://h{;x,y}", "a://h;y=2", {"y": "2"}),
        ("a://{x}{#part}", "a://1#a/b", {"x": "1", "part": "a/b"}),
        ("a://h{?q,n}", "a://h?n=1&other=2&q=a+b%20c", {"q": "a+b c", "n": "1"}),
        ("a://h{?q}", "a://h", {}),
        ("a://h{?tags*}", "a://h?tags=a&tags=b", {"tags": ["a", "b"]}),
        ("a://h?v=1{&q}", "a://h?v=1&q=2", {"q": "2"}),
        ("a://{repo}", "a://owner%2Frepo", {"repo": "owner/repo"}),
        ("a://{x}", "a://a..b", {"x": "a..b"}),
        ("file:///{+path}", "file:///etc/x", {"path": "etc/x"}),
        ("a://{x}", "a://1/2", None),
        ("a://{x}", "a://", None),
        ("a://{a}-{b}-{c}-{d}-{e}x", "a://" + "-" * 16_000, None),
    ],
)
def test_a_uri_gives_its_values(template, uri, values):
    assert Template(template).match(uri) == values


@pytest.mark.parametrize(
    "template",
    ["file:///pub/{name}", "file:///pub/item-{name}", "file:///pub/{+name}", "a://h?name={name}"],
)
@pytest.mark.parametrize(
    "value",
    [
        "%2Fetc%2Fx",
        "..%2Fx",
        "..",
        "%2E%2E",
        "a%2F..%2F..",
        "..%5Cx",
        "%5Cx",
        "C:x",
        "C%3A%5Cx",
        "%5C%5Chost%5Cx",
        "..%20%5Cx",
        "x%00",
    ],
)
def test_a_value_that_leaves_a_folder_does_not_fit_unless_the_guard_is_off(template, value):
    uri = re.sub(r"\{.*\}", value, template)
    assert Template(template).match(uri) is None
    assert Template(template, guards_paths=False).match(uri)


@pytest.mark.parametrize(
    ("template", "uri"),
    [
        ("file:///{+path}", "file:///a/../x"),
        ("file:///{+path}", "file:////etc/x"),
        ("docs://{+path}", "docs:///etc/x"),
        ("docs:{+path}", "docs:/etc/x"),
        ("docs://{+path}", "docs://C:/x"),
        ("a://h{/p*}", "a://h//etc/x"),
        ("a://h{?p*}", "a://h?p=&p=etc"),
        ("a://h{?p}", "a://h?p=../x"),
        ("a://h{/p*}", "a://h/a/../x"),
    ],
)
def test_every_kind_of_variable_is_guarded(template, uri):
    assert Template(template).match(uri) is None


@pytest.mark.parametrize("template", ["file://{+path}", "file:{+path}", "FILE://{+path}.txt"])
def test_a_template_for_absolute_paths_is_refused_unless_the_guard_is_off(template):
    with pytest.raises(ValueError, match=re.escape("write file:///{+path}")):
        Template(template)
    assert Template(template, guards_paths=False).names == ["path"]


@pytest.mark.parametrize(
    ("typed", "folder", "values"),
    [("a", "b", ["b/a"]), ("../", "b", []), ("/etc/", "b", []), ("a", "..", [])],
)
async def test_a_completer_gets_no_value_that_leaves_a_folder(typed, folder, values):
    server = Server("files")
    complete = {"name": lambda typed, others: [f"{others['folder']}/{typed}"]}
    server.resource("a://{folder}/{name}", name="file", complete=complete)(lambda folder, name: "")

    async with client_on("in-process", MODERN, server) as client:
        response = await ask(
            client,
            "completion/complete",
            ref={"type": "ref/resource", "uri": "a://{folder}/{name}"},
            argument={"name": "name", "value": typed},
            context={"arguments": {"folder": folder}},
        )
    assert response["result"]["completion"]["values"] == values


@given(
    st.lists(st.sampled_from(["{}", "{+}", "/", "-", "a"]), min_size=1, max_size=5),
    st.text("a-/", max_size=8),
)
def test_it_splits_as_a_lazy_regular_expression_would(parts, text):
    template = "".join(part.replace("}", f"v{index}}}") for index, part in enumerate(parts))
    pattern = re.sub(
        r"\{(\+?)(\w+)\}",
        lambda found: f"(?P<{found[2]}>{'.' if found[1] else '[^/]'}+?)",
        template,
    )
    expected = re.fullmatch(pattern, text)
    assert Template(f"a:{template}", guards_paths=False).match(f"a:{text}") == (
        expected and expected.groupdict()
    )
