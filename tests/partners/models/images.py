"""Reads an image's type and size from its first bytes."""

import base64
import struct


def jpeg_size(data):
    at = 2
    while data[at + 1] not in (0xC0, 0xC1, 0xC2):
        at += 2 + struct.unpack_from(">H", data, at + 2)[0]
    return struct.unpack_from(">HH", data, at + 5)


def webp_size(data):
    if data[12:16] == b"VP8X":
        return [int.from_bytes(data[at : at + 3], "little") + 1 for at in (24, 27)]
    if data[12:16] == b"VP8L":
        bits = struct.unpack_from("<I", data, 21)[0]
        return [(bits >> shift & 0x3FFF) + 1 for shift in (0, 14)]
    return [side & 0x3FFF for side in struct.unpack_from("<HH", data, 26)]


def inspect(encoded):
    """Returns the media type and the longer side, or None and 0 if it is not base64 of a PNG, JPEG, GIF or WebP."""
    try:
        data = base64.b64decode(encoded, validate=True)
        if data.startswith(b"\x89PNG\r\n\x1a\n"):
            return "image/png", max(struct.unpack_from(">II", data, 16))
        if data.startswith(b"\xff\xd8\xff"):
            return "image/jpeg", max(jpeg_size(data))
        if data.startswith(b"GIF8"):
            return "image/gif", max(struct.unpack_from("<HH", data, 6))
        if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
            return "image/webp", max(webp_size(data))
    except (ValueError, IndexError, struct.error):
        pass
    return None, 0
