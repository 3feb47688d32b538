"""JSON for the faulty peers, of which the tests start hundreds.

Importing `json` takes longer than starting Python, so this calls the C module behind it.
"""

import _json


class Defaults:
    """The settings that the scanner reads."""

    strict = True
    object_hook = None
    object_pairs_hook = None
    parse_float = float
    parse_int = int
    parse_constant = float


scan = _json.make_scanner(Defaults)


def loads(data):
    """Leaves all but plain, valid UTF-8 to `json`, so the result or the error is the same."""
    try:
        text = data.decode() if isinstance(data, bytes) else data
        text = text.strip(" \t\r\n")
        value, end = scan(text, 0)
        if end == len(text):
            return value
    except Exception:  # the kind depends on the version of Python
        pass

    import json

    return json.loads(data)


def dumps(value, ensure_ascii=True):
    quote = _json.encode_basestring_ascii if ensure_ascii else _json.encode_basestring
    encode = _json.make_encoder(None, None, quote, None, ": ", ", ", False, False, True)
    return "".join(encode(value, 0))
