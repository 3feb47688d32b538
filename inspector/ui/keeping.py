"""Makes a test of a call, in the project's case file, and offers to run it."""

import json
from typing import Any

from textual.app import App

from inspector.capture.model import CapturedExchange
from inspector.cases import project_file
from inspector.system import platform
from inspector.ui.overview.sharing import Sharing
from inspector.ui.verdicts.running import arguments_of
from inspector.ui.widgets import consent
from inspector.ui.widgets.exporting import ask_for_a_case, options_for


async def keep_as_a_test(app: App[Any], row: CapturedExchange, sharing: Sharing) -> str | None:
    """Returns the command that runs the test, if the user wants that now."""
    call = row.root or row

    def keep(case_file: str) -> None:
        [case] = json.loads(case_file)["case"]
        project_file.add(case)

    case_file = await ask_for_a_case(app, call, sharing.redact, sharing.traffic.exchanges, keep)
    if case_file is None:
        return None

    [case] = json.loads(case_file)["case"]
    words = ["refinspect", "probe", "--cases", str(project_file.PATH), "--only", case["name"]]
    command = f"{platform.join_command(words)} {options_for(sharing.server_to_name(call))}"

    question = consent.Question(
        title=f"Saved in {project_file.PATH}",
        text=command,
        check=arguments_of,
        lead="This runs the test. Check its server, which comes from the capture.",
        other="Copy it",
        refusal="Not now",
    )
    answer = await consent.ask(app, question)
    if answer is consent.OTHER:
        app.copy_to_clipboard(command)
        return None
    return answer
