"""A driver that takes commands, for the official Python client."""

import asyncio
import json
import os
import sys

import httpx2
from mcp import StdioServerParameters, types
from mcp.client.client import Client
from mcp.client.oauth import BrowserAuth
from mcp.client.subscriptions import ListenNotSupportedError

LISTS = {
    "tools": "list_tools",
    "resources": "list_resources",
    "templates": "list_resource_templates",
    "prompts": "list_prompts",
}
MOST_PAGES = 100

# The probe uses no TLS, and each new HTTP client would read this file of certificates.
os.environ.pop("SSL_CERT_FILE", None)

clients = {}
# The task of each command, which `cancel` and `close` end.
tasks = {}
visits = set()


def write(**line):
    print(json.dumps(line, default=as_json), flush=True)


def as_json(model):
    return model.model_dump(mode="json", by_alias=True, exclude_unset=True)


async def visit(url):
    """Stands in for the user's browser. The issuer approves at once."""

    async def follow_redirects():
        async with httpx2.AsyncClient(follow_redirects=True, verify=False) as browser:
            await browser.get(url)

    visits.add(asyncio.create_task(follow_redirects()))


def client_for(command):
    declared = command["capabilities"]

    def answering(method, model):
        async def answer(context, params=None):
            write(of=command["id"], asked=params)
            await asyncio.sleep(command["answers"].get("seconds", 0))
            return model.model_validate(command["answers"][method])

        return answer if method.partition("/")[0] in declared else None

    uses_tools = "tools" in declared.get("sampling", {})
    sampled = types.CreateMessageResultWithTools if uses_tools else types.CreateMessageResult

    async def take_notification(message):
        if isinstance(message, types.ResourceUpdatedNotification):
            for number, uri in client.subscribed.items():
                if message.params.uri.startswith(uri):
                    write(of=number, updated=message.params.uri)

    program, *args = command.get("command", [""])
    client = Client(
        command.get("url") or StdioServerParameters(command=program, args=args),
        auth=BrowserAuth("driver", open_url=visit) if command.get("sign_in") else None,
        elicitation_callback=answering("elicitation/create", types.ElicitResult),
        elicitation_capabilities=types.ElicitationCapability(**declared.get("elicitation", {})),
        sampling_callback=answering("sampling/createMessage", sampled),
        sampling_capabilities=types.SamplingCapability(**declared.get("sampling", {})),
        list_roots_callback=answering("roots/list", types.ListRootsResult),
        message_handler=take_notification,
    )
    client.subscribed = {}
    return client


async def connect(command):
    async with client_for(command) as client:
        client.closing = asyncio.Event()
        clients[command["id"]] = client
        write(id=command["id"], result={})
        await client.closing.wait()


async def subscribe(client, command):
    number, uri = command["id"], command["uri"]
    try:
        async with client.listen(resource_subscriptions=[uri]) as events:
            write(id=number, result={})
            async for event in events:
                write(of=number, updated=event.uri)
    except ListenNotSupportedError:
        client.subscribed[number] = uri
        write(id=number, result=await client.subscribe_resource(uri))
        try:
            await asyncio.Future()
        finally:
            del client.subscribed[number]
            await client.unsubscribe_resource(uri)


async def all_pages(list_page):
    pages = [await list_page()]
    while pages[-1].next_cursor is not None and len(pages) < MOST_PAGES:
        pages.append(await list_page(cursor=pages[-1].next_cursor))
    return pages


async def result_of(client, command):
    async def report(progress, total, message):
        write(of=command["id"], progress=progress, total=total, message=message)

    match command:
        case {"do": "list", "what": what}:
            return await all_pages(getattr(client, LISTS[what]))
        case {"do": "call", "name": name, "arguments": arguments} if not command.get("task"):
            callback = report if command["progress"] else None
            return await client.call_tool(name, arguments, progress_callback=callback)
        case {"do": "read", "uri": uri}:
            return await client.read_resource(uri)
        case {"do": "prompt", "name": name, "arguments": arguments}:
            return await client.get_prompt(name, arguments)
        case {"do": "complete", "ref": ref, "argument": argument}:
            model = types.PromptReference if "name" in ref else types.ResourceTemplateReference
            return await client.complete(model(**ref), argument)
        case {"do": "cancel", "of": number}:
            return tasks[number].cancel()
        case {"do": "close", "client": number}:
            client.closing.set()
            return await tasks[number]
    raise NotImplementedError


async def run(command):
    client = clients.get(command.get("client"))
    try:
        if command["do"] == "connect":
            await connect(command)
        elif command["do"] == "subscribe":
            await subscribe(client, command)
        else:
            write(id=command["id"], result=await result_of(client, command))
    except NotImplementedError:
        write(id=command["id"], unsupported=True)
    except (Exception, asyncio.CancelledError) as error:
        write(id=command["id"], error=repr(error))


async def main():
    while line := await asyncio.to_thread(sys.stdin.buffer.readline):
        command = json.loads(line)
        tasks[command["id"]] = asyncio.create_task(run(command))


asyncio.run(main())
