"""Skills and apps, with the official suite, the official SDK, and a published server."""

import asyncio
import json
import sys
from concurrent.futures import ThreadPoolExecutor

from mcp.client.client import Client as SdkClient
from mcp.extensions.skills.client import SkillsClientExtension

from tests.peers.node import PEERS, REASON, has_peers
from tests.peers.test_conformance_client import run_suite
from tests.peers.test_official import not_passed, run_conformance
from tests.support import MODERN, ROOT, events_in, forked, http_process, need, run_cli

WHOLE_SUITE = ("--app", "refserver.showcase.whole_suite:server")
FOLDER = ROOT / "refserver/showcase/skills"


def test_the_suites_scenarios_for_a_server_pass(tmp_path):
    need(has_peers(), REASON)

    def run(name):
        selection = ["--scenario", f"sep-2640-skills-{name}", "--spec-version", MODERN, "--force"]
        return run_conformance(server.url, tmp_path / name, *selection)

    with http_process(*WHOLE_SUITE, "--page-size", 1) as server, ThreadPoolExecutor() as pool:
        results = list(pool.map(run, ["directory", "enumeration", "manifest"]))
    assert list(map(not_passed, results)) == [[], [], []]


def test_the_suites_scenarios_for_a_client_pass(tmp_path):
    def run(name):
        scenario = f"sep-2640-client-{name}"
        command = forked("tests.peers.conformance_driver")
        if name == "no-prefetch":
            command = forked("inspector", "list", "--url")

        run_suite(
            command, tmp_path / name, "--scenario", scenario, "--spec-version", MODERN, "--force"
        )
        [path] = (tmp_path / name).glob("*/checks.json")
        return [check["status"] for check in json.loads(path.read_text())]

    need(has_peers(), REASON)
    names = ["no-prefetch", "verify-digest", "verify-size", "verify-frontmatter"]
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(run, names)) == [["SUCCESS"]] * 4


def test_the_python_sdk_lists_and_verifies_our_skills(captures):
    async def read_all(url):
        async with SdkClient(url, extensions=[SkillsClientExtension()]) as client:
            skills = client.extension(SkillsClientExtension)
            assert len((await skills.read_directory("skill://file-a-bug")).resources) == 2

            uris = []
            for listed in (await skills.list_skills()).skills:
                skill = (await skills.get_skill(listed.uri)).skill
                uris += [(await skills.read_file(skill, each.uri)).uri for each in skill.resources]
            return uris

    with http_process(*WHOLE_SUITE, "--page-size", 1) as server:
        assert len(asyncio.run(read_all(server.url))) == len(list(FOLDER.rglob("*.md")))
    assert (
        json.loads(run_cli("refinspect", "check", *captures.iterdir(), "--json").stdout)["findings"]
        == []
    )


def probe(only, *server):
    done = run_cli("refinspect", "probe", "--json", "--timeout", 20, *only, "--", *server)
    return {row["name"]: row["verdict"] for row in json.loads(done.stdout)["findings"]}


def test_the_python_sdks_skills_give_no_finding(captures):
    server = [sys.executable, ROOT / "tests/peers/sdk_skills_server.py", FOLDER]
    only = ["--era", "modern", "--only", "lists", "--only", "skills/get-listed"]

    assert probe(only, *server) == {"lists@modern": "passes", "skills/get-listed@modern": "passes"}
    assert "Expected … and got" in json.dumps(events_in(captures), ensure_ascii=False)


def test_a_published_app_gives_no_finding(captures):
    need(has_peers(), REASON)
    server = ["node", PEERS / "node_modules/.bin/mcp-server-basic-vanillajs", "--stdio"]

    assert probe(["--era", "legacy", "--only", "lists"], *server) == {"lists@legacy": "passes"}
    assert "<!doctype html" in json.dumps(events_in(captures)).lower()
