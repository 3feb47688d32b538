"""Messages that several screens post to the app."""

from textual.message import Message


class UserSent(Message):
    """The user has sent something, and will want to see it in the overview."""
