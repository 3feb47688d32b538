"""A screen whose footer keeps its order."""

from textual.binding import ActiveBinding
from textual.screen import Screen, ScreenResultType


class SteadyKeys(Screen[ScreenResultType]):
    """Textual lists a key wherever the focused widget has it, so the footer would jump about."""

    @property
    def active_bindings(self) -> dict[str, ActiveBinding]:
        active = super().active_bindings
        own_keys = [key for key, _ in self._bindings if key in active]
        return {key: active[key] for key in own_keys} | active
