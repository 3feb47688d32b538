from rich.text import Text

from inspector.ui.widgets.look import Palette

_SECTIONS = {
    "Move": [
        ("↑ ↓ pgup pgdn", "select a row; the other panes follow"),
        ("tab ← →", "go to another pane; z maximises it"),
        ("n N", "next and previous problem"),
        ("f", "follow the newest exchange; space pauses the traffic"),
    ],
    "Find": [
        ("/", 'filter by words, "a phrase", or these keys; - negates'),
        ("", "method: tool: id: era: transport: class: status: code:"),
        ("", "session: took:>500ms size:>10kb is:problem is:reported"),
        ("", "is:pending is:injected; -is:setup hides handshakes and lists"),
        ("o w =", "sort by time taken or size; timeline; compare two rows"),
        ("# s", "counts for each class; connections and sessions"),
        ("g", "fold all the steps of a call into one row"),
        ("enter d", "read the frames whole; draw the call as a sequence"),
        ("r x", "raw or pretty frames; clear the view"),
    ],
    "Act": [
        ("a", "a menu of all that can be done with the selected row"),
        ("b R", "browse and call this row's server; restart the server"),
        ("c C S", "compose a request; edit the selected one; send it again"),
        ("T P", "make a test of the selected call; a probe's verdicts"),
        ("e E", "export the selected call; export all that is shown"),
        ("y Y", "copy the selected call as Markdown; as curl"),
        ("t ctrl+p q", "light or dark; the command palette; quit"),
    ],
    "Change live traffic": [
        ("h", "set a rule: hold, fail, delay or drop calls like this one"),
        ("H", "decide on a held frame: release, edit, answer; remove rules"),
        ("m", "send this row's client a notification or a ping; cut it off"),
    ],
    "In the composer": [
        ("ctrl+s t n", "send; pick a template; draft what the server waits for"),
        ("ctrl+k g r", "cancel; send in both eras; history"),
        ("ctrl+o l", "open a new session; enlarge the responses"),
    ],
    "Marks": [
        ("✓ ✗ !", "succeeded; failed; succeeded, but with a problem"),
        ("… ? ·", "pending; the call continues; no response is expected"),
        ("↳ * ‖", "a later step of a call; changed on purpose; held"),
        ("asks→ok", "the server asked for input, and then the call succeeded"),
        ("+1 -1 ~1", "a list has added, removed or changed so many entries"),
        ("legacy?", "the era is a guess: the frame does not show it"),
    ],
}


def help_text(palette: Palette) -> Text:
    lines = []
    for title, rows in _SECTIONS.items():
        lines.append(Text(title, "bold"))
        lines += [Text.assemble((f" {keys:<14}", palette.accent), what) for keys, what in rows]
    return Text("\n").join(lines)
