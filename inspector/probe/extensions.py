"""Reading a server's skills and apps, so that the checks see them. It calls no tool."""

from itertools import islice

from inspector.client.client import Client
from inspector.traffic.extensions import DIRECTORY_READ, SKILLS, app_of
from inspector.values.lenient import messages_in
from refserver.protocol.messages import Json

# The load on a server with a large catalogue stays bounded.
_MOST_APPS = 20
_MOST_SKILLS = 20
_MOST_PARTS_OF_A_SKILL = 10


async def read_extensions(client: Client, lists: dict[str, list[Json]], timeout: float) -> None:
    apps = dict.fromkeys(filter(None, map(app_of, lists.get("tools/list", ()))))
    requests = [("resources/read", uri) for uri in islice(apps, _MOST_APPS)]

    reads_directories = client.declared("extensions", SKILLS, "directoryRead") is True
    for entry in lists.get("skills/list", [])[:_MOST_SKILLS]:
        requests += _requests_about(entry, reads_directories)

    for method, uri in requests:
        response, sent = await client.call(method, {"uri": uri}, timeout)
        if response is None:
            client.link.time_out(sent)
            return


def _requests_about(entry: Json, reads_directories: bool) -> list[tuple[str, str]]:
    listed = [entry, *messages_in(entry.get("resources"))]
    uris = [each["uri"] for each in listed if isinstance(each.get("uri"), str)]
    files = list(dict.fromkeys(uris))

    requests = [("resources/read", uri) for uri in files[:_MOST_PARTS_OF_A_SKILL]]
    if reads_directories:
        directories = dict.fromkeys(uri.rpartition("/")[0] for uri in files)
        requests += [(DIRECTORY_READ, uri) for uri in islice(directories, _MOST_PARTS_OF_A_SKILL)]
    return requests + [("skills/get", uri) for uri in files[:1]]
