"""The images in a frame, drawn in the terminal while the app is suspended."""

import base64
import io
from typing import Any

import click
from rich.console import Console

_MOST_IMAGES = 10
_FORMATS = ["PNG", "JPEG", "GIF", "WEBP"]
_PIXELS_IN_A_ROW = 8
_ROWS_FOR_TEXT = 3


def images_in(value: Any) -> list[str]:
    """In base64."""
    if isinstance(value, list):
        return [image for item in value for image in images_in(item)]
    if not isinstance(value, dict):
        return []

    data = value.get("data") or value.get("blob")
    if str(value.get("mimeType")).startswith("image/") and isinstance(data, str):
        return [data]
    return images_in(list(value.values()))


def show_images(images: list[str]) -> None:
    console = Console()
    console.clear()
    for data in images[:_MOST_IMAGES]:
        _show(console, data)

    click.pause("Press any key to go back.")
    console.clear()


def _show(console: Console, data: str) -> None:
    # The import queries the terminal's graphics, which works only while the app is suspended.
    from PIL import Image, ImageFile
    from textual_image import renderable

    # As browsers do, it then overlooks a damaged side chunk.
    ImageFile.LOAD_TRUNCATED_IMAGES = True

    try:
        picture = Image.open(io.BytesIO(base64.b64decode(data)), formats=_FORMATS)
        wanted_rows = max(2, picture.height // _PIXELS_IN_A_ROW)
        rows = min(console.height - _ROWS_FOR_TEXT, wanted_rows)

        caption = f"{picture.format}, {picture.width} by {picture.height}"
        console.print(caption, renderable.Image(picture, "auto", rows))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        reason = type(error).__name__
        console.print(f"This is not a readable PNG, JPEG, GIF or WebP image ({reason}).")
