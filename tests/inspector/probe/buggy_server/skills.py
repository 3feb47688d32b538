"""One skill."""

import hashlib

from basics import Refusal, bug

CACHED = {"ttlMs": 0, "cacheScope": "private"}
ROOT = "skill://notes"
MAIN = f"{ROOT}/SKILL.md"
FILES = {
    MAIN: "---\r\nname: notes\r\ndescription: Take notes.\r\nlicense: MIT\r\n---\r\nWrite.\r\n",
    f"{ROOT}/more.md": "More.\n",
}


def entry():
    fields = {"name": "notes", "description": "Take notes.", "license": "MIT"}
    if bug("drops-a-field"):
        del fields["license"]

    manifest = []
    for uri, text in FILES.items():
        digest = hashlib.sha256(text.encode()).hexdigest()
        manifest.append({"uri": uri, "digest": f"sha256:{digest}", "size": len(text)})
    if bug("lists-only-the-main-file"):
        del manifest[1:]
    return {"uri": MAIN, "frontmatter": fields, "resources": manifest}


async def list_skills(call):
    return {"skills": [entry()], **CACHED}


async def get_skill(call):
    if call.params["uri"] != MAIN:
        raise Refusal(-32603 if bug("unknown-skill-crashes") else -32602, "No such skill")

    skill = entry()
    if bug("get-has-fewer-fields"):
        del skill["frontmatter"]["license"]
    return {"skill": skill, **CACHED}


async def read_file(call):
    uri = call.params["uri"]
    if uri not in FILES and not bug("unknown-file-is-empty"):
        raise Refusal(-32602, "No such file")

    text = FILES.get(uri, "")
    if bug("changes-line-ends"):
        text = text.replace("\r\n", "\n")
    return {"contents": [{"uri": uri, "text": text}], **CACHED}


async def read_directory(call):
    uri = call.params["uri"]
    if uri == ROOT:
        return {"resources": [{"uri": each, "name": each.split("/")[-1]} for each in FILES]}

    if bug("file-is-a-directory") if uri in FILES else bug("unknown-directory-is-empty"):
        return {"resources": []}
    raise Refusal(-32602, "No such directory")


METHODS = {
    "skills/list": list_skills,
    "skills/get": get_skill,
    "resources/read": read_file,
    "resources/directory/read": read_directory,
}
