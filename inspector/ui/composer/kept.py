"""The requests that are kept in the project's case file, as templates."""

import os

from inspector.cases import files, for_servers, project_file
from inspector.cases.case import Case
from inspector.cases.named_tools import OWN_TOOLS
from inspector.scenario import script
from inspector.scenario.steps import Request, Send
from inspector.scenario.values import Values
from inspector.ui.composer.templates import Template


def kept_templates(revision: str) -> list[Template]:
    """Each is the first request of its case. Raises `CaseFileError`."""
    if not os.path.exists(project_file.PATH):
        return []

    values = Values(for_servers.placeholder_texts(revision, {}, OWN_TOOLS))
    cases = files.load([project_file.PATH], for_servers.read)
    found = (_template_of(case, values) for case in cases)
    return [template for template in found if template]


def _template_of(case: Case, values: Values) -> Template | None:
    first = next(script.flattened(case.steps))
    if isinstance(first, Request):
        request = values.fill(first)
        return Template(case.name, case.about, request.request, request.params, case)

    # The composer can play a case of two frames, but no longer script.
    if isinstance(first, Send) and (len(case.frames) == 1 or not case.is_scenario):
        return Template(case.name, case.about, case=case)
    return None
