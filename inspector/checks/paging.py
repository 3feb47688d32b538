"""Lists: the cursors that lead from page to page, and change notifications that change nothing."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from inspector.checks.finding import Finding, must
from inspector.checks.state import PageNotes, Seen
from inspector.traffic.pairing import Request
from inspector.values.lenient import dumps, messages_in
from refserver.protocol import revisions
from refserver.protocol.messages import Json
from refserver.protocol.text import quote

# Only this much of a cursor is kept.
_CURSOR_LENGTH = 1000
# After this many change notifications in a row that changed nothing, the two sides are in a loop.
_MOST_IDLE_CHANGES = 5


def _key(method: str, cursor: str) -> tuple[str, str]:
    return method, cursor[:_CURSOR_LENGTH]


def check_request(seen: Seen, request: Request) -> Iterator[Finding]:
    cursor = request.params.get("cursor")
    if not isinstance(cursor, str):
        return

    pages = seen.server_notes.pages
    page = pages.get(_key(request.method, cursor))
    if page:
        page.is_followed = True
        return

    giver = seen.endpoint.session_of_cursor.get(_key(request.method, cursor))
    if giver and giver is not seen.notes and giver.refusal and not pages:
        detail = f"{request.method} has the cursor {quote(cursor)}, whose session got HTTP 404"
        yield Finding("cursor-of-ended-session", detail)

    # A cursor from before the capture began is unknown too. So only a near copy proves a change.
    if pages:
        method, latest_cursor = next(reversed(pages))
        if method == request.method and _simplified(latest_cursor) == _simplified(cursor):
            pages[method, latest_cursor].is_followed = True
            detail = (
                f"{method} gave the cursor {quote(latest_cursor)}, and got {quote(cursor)} back"
            )
            yield Finding("cursor-altered", detail)


def _simplified(cursor: str) -> str:
    """Without what a client changes by trimming, quoting or parsing a cursor."""
    text = unquote(cursor[:_CURSOR_LENGTH]).replace("+", " ")
    return text.strip().lower().rstrip("=").lstrip("0")


def check_page(seen: Seen, request: Request, result: Json, revision: str) -> Iterator[Finding]:
    method = request.method
    pages = seen.server_notes.pages
    cursor = request.params.get("cursor")
    scope = result.get("cacheScope")

    previous = pages.get(_key(method, cursor)) if isinstance(cursor, str) else None
    if cursor is None:
        yield from _check_change_was_real(seen, method, result)
    if cursor is None and method == "tools/list" and revision in revisions.MODERN:
        yield from _check_order(seen, result.get("tools"))

    if previous and revision in revisions.MODERN and previous.cache_scope not in (None, scope):
        before = quote(previous.cache_scope)
        detail = f"{method}: cacheScope is {quote(scope)} after a page with {before}"
        rule = must(f"{revision}/server/utilities/caching#interaction-with-pagination")
        yield Finding("wrong-for-revision", detail, rule, situation="cache-scope")

    next_cursor = result.get("nextCursor")
    if not isinstance(next_cursor, str):
        return

    if seen.conversation.session_id:
        seen.endpoint.session_of_cursor[_key(method, next_cursor)] = seen.notes

    earlier = pages.get(_key(method, next_cursor))
    cursors_so_far = previous.cursors_of_pass if previous else set()
    if isinstance(cursor, str):
        cursors_so_far.add(cursor[:_CURSOR_LENGTH])

    # A page that is fetched again gives the cursor that it gave before. That is not a loop.
    is_refetch = earlier is not None and earlier.request.params.get("cursor") == cursor
    is_loop = next_cursor == cursor or next_cursor[:_CURSOR_LENGTH] in cursors_so_far
    if is_loop and (next_cursor == cursor or not is_refetch):
        detail = f"{method} gave the cursor {quote(next_cursor)} again, so its pages never end"
        yield Finding("cursor-loop", detail)

    is_followed = is_loop or (earlier is not None and earlier.is_followed)
    pages[_key(method, next_cursor)] = PageNotes(request, scope, cursors_so_far, is_followed)


def _check_order(seen: Seen, tools: Any) -> Iterator[Finding]:
    order = [hash(dumps(tool)) for tool in messages_in(tools)]
    earlier_order = seen.server_notes.tool_order
    seen.server_notes.tool_order = order

    if order != earlier_order and sorted(order) == sorted(earlier_order):
        yield Finding("list-order-unstable", "tools/list gave the same tools in another order")


def _check_change_was_real(seen: Seen, method: str, first_page: Json) -> Iterator[Finding]:
    notes = seen.server_notes
    kind = method.partition("/")[0]
    if method != f"{kind}/list":
        return

    was_announced = kind in notes.changed_lists
    notes.changed_lists.discard(kind)

    digest = hash(dumps(first_page.get(kind)))
    earlier_digest, idle_changes = notes.lists.get(kind, (None, 0))
    is_idle_change = was_announced and digest == earlier_digest and "nextCursor" not in first_page
    idle_changes = idle_changes + 1 if is_idle_change else 0
    notes.lists[kind] = (digest, idle_changes)

    if idle_changes == _MOST_IDLE_CHANGES:
        detail = f"{method} was announced as changed {idle_changes} times in a row, and had not"
        yield Finding("list-changed-loop", detail)


def check_at_end(seen: Seen) -> Iterator[Finding]:
    """A client that goes on to call tools, with only a part of their list, has lost the rest."""
    notes = seen.server_notes
    if notes.last_call_at is None:
        return

    for (method, cursor), page in notes.pages.items():
        is_before_call = page.request.sent_at <= notes.last_call_at
        if method == "tools/list" and cursor and is_before_call and not page.is_followed:
            detail = f"{method} has more pages, but the client never sent {quote(cursor)}"
            yield Finding("pages-not-followed", detail, about=page.request)
            return
