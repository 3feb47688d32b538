"""The pane in which the user answers a server's question."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import trio
from textual.containers import Vertical
from textual.message import Message

from inspector.client.offers import Offer
from inspector.system.failures import SamplingDeclined
from inspector.ui.browser.arguments_pane import ArgumentsPane
from inspector.ui.browser.question_form import QuestionForm, has_a_form
from inspector.ui.trio_thread import TrioThread
from inspector.values.examples import answer_to
from inspector.values.layout import indented
from refserver.protocol.messages import Json


class Question(NamedTuple):
    request: Json
    # Call it in the trio thread. None declines a request for sampling.
    answer: Callable[[Json | None], None]


class QuestionPane(Vertical):
    """It has a form for an elicitation, and an editor of JSON for any other question."""

    class Asked(Message):
        """With None, the question has ended."""

        def __init__(self, question: Question | None) -> None:
            super().__init__()
            self.question = question

    def __init__(self, trio_thread: TrioThread, tell: Callable[[Asked], object]) -> None:
        """`tell` must be thread-safe. Its owner passes each question on to `show`."""
        super().__init__(id="answering")
        self.display = False
        self.question: Question | None = None
        self.form: QuestionForm | None = None

        self._draft: ArgumentsPane | None = None
        self._trio_thread = trio_thread
        self._tell = tell
        self._asking = trio.Lock()  # one question at a time

    async def ask(self, request: Json) -> Json:
        """It runs in the trio thread."""
        answers, answered = trio.open_memory_channel[Json | None](math.inf)
        async with self._asking:
            self._tell(self.Asked(Question(request, answers.send_nowait)))
            try:
                answer = await answered.receive()
            finally:
                self._tell(self.Asked(None))

        if answer is None:
            raise SamplingDeclined
        return answer

    @property
    def can_decline(self) -> bool:
        method = self.question.request.get("method") if self.question else None
        return self.form is not None or method == "sampling/createMessage"

    async def show(self, question: Question | None) -> None:
        await self._put_earlier_answers_away()
        self.question = question
        self.form = None
        self._draft = None
        self.display = question is not None

        # A question may arrive while the app exits, and nothing can be mounted then.
        if not self.is_attached:
            return

        if question and has_a_form(question.request):
            self.form = QuestionForm(question.request)
            await self.mount(self.form)
        elif question:
            await self._show_draft(question.request)

    async def _put_earlier_answers_away(self) -> None:
        """Textual raises if it paints an editor that is being removed, so that takes two steps."""
        out_of_sight = [child for child in self.children if not child.display and not child.region]
        await self.remove_children(out_of_sight)

        for child in self.children:
            child.display = False

    async def _show_draft(self, request: Json) -> None:
        text = indented(answer_to(request))
        self._draft = ArgumentsPane("Your answer", Offer.of_form(None), text)
        await self.mount(self._draft)
        self._draft.editor.select_placeholder()
        self._draft.editor.focus()

    def answer(self, action: str) -> None:
        if self.form:
            self.form.answer(action)
        elif action == "decline":
            self._send(None)
        elif self._draft:
            try:
                self._send(self._draft.editor.parsed())
            except ValueError:
                self.notify("That is not JSON.", timeout=3)

    def on_question_form_answered(self, event: QuestionForm.Answered) -> None:
        self._send(event.answer)

    def _send(self, answer: Json | None) -> None:
        if self.question:
            self._trio_thread.call_soon(partial(self.question.answer, answer))
