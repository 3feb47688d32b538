"""Sends what is in the editors, and keeps the history of that."""

import dataclasses
from functools import partial

from inspector.ui.composer.choice_bar import Choice, ChoiceBar
from inspector.ui.composer.connector import Connector
from inspector.ui.composer.draft import Draft, refill
from inspector.ui.composer.editors import Editors
from inspector.ui.composer.history import History
from inspector.ui.composer.history_picker import HistoryPicker
from inspector.ui.composer.transcript import Transcript
from refserver.protocol import revisions
from refserver.protocol.credentials import MASK
from refserver.protocol.headers import Headers


class Sender:
    """It sends what is on the screen when a key is pressed, however long connecting then takes."""

    def __init__(
        self,
        bar: ChoiceBar,
        connector: Connector,
        editors: Editors,
        transcript: Transcript,
        history: History,
    ) -> None:
        self._bar = bar
        self._connector = connector
        self._pool = connector.pool
        self._editors = editors
        self._transcript = transcript
        self._history = history

    def send(self) -> None:
        draft = self._take_draft()
        if draft is not None:
            sending = self._send(draft, self._editors.filled, self._bar.choice)
            self._editors.run_worker(sending, group="choice")

    def send_in_both_eras(self) -> None:
        draft = self._take_draft()
        if draft is not None:
            self._editors.run_worker(self._compare_eras(draft.data), group="choice")

    async def restore_an_earlier_draft(self) -> bool:
        """Returns whether the user has picked one."""
        newest_first = self._history.entries[::-1]
        picker = HistoryPicker([draft for draft, _ in newest_first])

        index = await self._editors.app.push_screen_wait(picker)
        if index is None:
            return False

        self._editors.restore(*newest_first[index])
        return True

    def _take_draft(self) -> Draft | None:
        """It goes into the history."""
        self._editors.refill()
        draft = self._editors.draft
        if MASK in draft.body + draft.head:
            remedy = "To send that very text, write \\x5b for its [."
            self._transcript.note(f"Not sent: replace {MASK}. {remedy}")
            return None

        self._history.add(draft, self._editors.filled)
        damage = self._history.damage
        if damage:
            self._transcript.note(f"History is not saved: {damage}. Mend or delete that file.")
        return draft

    async def _send(self, draft: Draft, filled: Headers, choice: Choice) -> None:
        connector = self._connector
        session = await connector.attempt(partial(self._pool.session, *choice))
        if session is None:
            return

        if session is not connector.session and choice == self._bar.choice:
            connector.session = session
            self._editors.refill()

        # A session that has only now been opened fills in its id, as it does on the screen.
        defaults = session.client.headers_for(draft.data)
        try:
            draft = dataclasses.replace(draft, head=refill(draft.head, filled, defaults))
            request = draft.outgoing(is_http=bool(choice.target.url))
        except ValueError as error:
            self._transcript.note(f"Not sent: {error}")
            return

        await connector.attempt(partial(self._pool.send, session.client, request))

    async def _compare_eras(self, body: bytes) -> None:
        target, revision, _ = self._bar.choice
        legacy = revision if revision in revisions.LEGACY else revisions.LEGACY[0]

        compare = partial(self._pool.in_both_eras, target, legacy, body)
        responses = await self._connector.attempt(compare)
        if responses:
            self._transcript.add_comparison(responses)
