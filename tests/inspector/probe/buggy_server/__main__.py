"""A small server for both eras, whose bugs can be switched on. It shares no code with refserver.

python buggy_server BUG[,BUG…] [http]

With the bug `none` it is correct. Each bug is an `if bug("…")`, and bugs.py says what finds it.
"""

import asyncio
import sys

if sys.argv[2:] == ["http"]:
    from over_http import serve
else:
    from over_stdio import serve

asyncio.run(serve())
