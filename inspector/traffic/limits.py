"""How much the inspector takes from a server. docs/limits.md lists these."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    frame_bytes: int = 64 * 2**20
    # For all the pages of one list.
    list_bytes: int = 16 * 2**20
    pages: int = 10_000

    @property
    def frame_refusal(self) -> str:
        return (
            f"a frame is over refinspect's limit of {self.frame_bytes:,} bytes (--max-frame-bytes)"
        )
