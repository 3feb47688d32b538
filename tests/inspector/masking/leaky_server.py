"""A server that repeats each secret that it gets, in every way that it can."""

import json
import os
import sys
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote

import msgspec

from refserver import Context, RpcError, Server, ToolError

server = Server("leaky", "1")


@dataclass
class Password:
    password: str


@dataclass
class Token:
    access_token: str


@server.tool
async def sign_in(
    context: Context, user: str, password: Annotated[str, msgspec.Meta(min_length=9)]
):
    print(f"signing in with {password!r}", file=sys.stderr, flush=True)
    await context.log("info", {"tried": password})
    return f"{user} {password} {json.dumps({'as': password})} https://h/?p={quote(password)}"


@server.tool
async def ask_twice(context: Context):
    answer = await context.elicit("first", "Password?", Password)
    await context.elicit("second", "Again?", Password)
    raise RuntimeError(f"refused {answer.password!r}")


@server.tool
async def new_token() -> Token:
    return Token(os.environ["TO_ISSUE"] + str(os.getpid()))


@server.tool
async def connect():
    raise ToolError(f"cannot reach {os.environ['DATABASE_URL']} as {os.environ['PGPASSWORD']}")


@server.tool
async def refuse():
    raise RpcError(1, "x" * 70 + os.environ["PGPASSWORD"], {"why": os.environ["PGPASSWORD"]})


@server.tool
async def unlock(password: str, pin_secret: int = 0):
    return f"{sum(password.encode())} {pin_secret * 2}"
