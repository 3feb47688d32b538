"""The images in a frame, drawn in the terminal while the app is suspended."""

import io
from itertools import islice

import click
from rich.console import Console

from inspector.ui.viewer.contents import Content

_MOST_IMAGES = 10
_FORMATS = ["PNG", "JPEG", "GIF", "WEBP"]
_PIXELS_IN_A_ROW = 8
_ROWS_FOR_TEXT = 3


def show_images(contents: list[Content]) -> None:
    console = Console()
    console.clear()

    # Structured content often repeats an image.
    images = dict.fromkeys(each.data for each in contents if each.media_type.startswith("image/"))
    for data in islice(images, _MOST_IMAGES):
        _show(console, data)
    if not images:
        console.print("This frame has no image in valid base64.")

    click.pause("Press any key to go back.")
    console.clear()


def _show(console: Console, data: bytes) -> None:
    # The import queries the terminal's graphics, which works only while the app is suspended.
    from PIL import Image, ImageFile
    from textual_image import renderable

    # As browsers do, it then overlooks a damaged side chunk.
    ImageFile.LOAD_TRUNCATED_IMAGES = True

    try:
        picture = Image.open(io.BytesIO(data), formats=_FORMATS)
        wanted_rows = max(2, picture.height // _PIXELS_IN_A_ROW)
        rows = min(console.height - _ROWS_FOR_TEXT, wanted_rows)

        caption = f"{picture.format}, {picture.width} by {picture.height}"
        console.print(caption, renderable.Image(picture, "auto", rows))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        reason = type(error).__name__
        console.print(f"This is not a readable PNG, JPEG, GIF or WebP image ({reason}).")
