"""A tiny image and a tiny sound, for the tools that return binary content."""

import struct
import zlib


def _png_chunk(kind: bytes, data: bytes) -> bytes:
    length = struct.pack(">I", len(data))
    checksum = struct.pack(">I", zlib.crc32(kind + data))
    return length + kind + data + checksum


def _red_pixel_png() -> bytes:
    signature = b"\x89PNG\r\n\x1a\n"
    # 1 by 1 pixels, 8 bits per channel, RGB, and the default compression, filter and interlacing.
    header = struct.pack(">IIBBBBB", 1, 1, 8, 2, 0, 0, 0)
    # No filter, then red, green and blue.
    row = bytes([0, 255, 0, 0])

    return (
        signature
        + _png_chunk(b"IHDR", header)
        + _png_chunk(b"IDAT", zlib.compress(row))
        + _png_chunk(b"IEND", b"")
    )


def _riff_chunk(kind: bytes, data: bytes) -> bytes:
    return kind + struct.pack("<I", len(data)) + data


def _silent_wav() -> bytes:
    # PCM, 1 channel, 8,000 samples and 16,000 bytes per second, 2 bytes and 16 bits per sample.
    sound_format = struct.pack("<HHIIHH", 1, 1, 8000, 16000, 2, 16)
    samples = bytes(8)

    chunks = _riff_chunk(b"fmt ", sound_format) + _riff_chunk(b"data", samples)
    return _riff_chunk(b"RIFF", b"WAVE" + chunks)


RED_PIXEL_PNG = _red_pixel_png()
SILENT_WAV = _silent_wav()
