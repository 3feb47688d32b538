from textual.content import Content
from textual.widgets import Checkbox


class Switch(Checkbox):
    """A checkbox that is empty when it is off. Textual's only dims its cross."""

    def render(self) -> Content:
        self.BUTTON_INNER = "X" if self.value else " "
        return super().render()
