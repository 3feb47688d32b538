"""The issuer's refusal of a request."""

import re

from inspector.traffic.classes import ObservedProblem
from refserver.protocol.messages import Json


class Refusal(Exception):
    """`code` is OAuth's error code. The class says more."""

    def __init__(self, code: str, class_name: str, detail: str) -> None:
        self.code = code
        self.problem = ObservedProblem(class_name, detail)

    def as_error(self) -> Json:
        remedy = self.problem.error_class.remedy.replace("`", "")
        description = f"{self.problem.detail}. {remedy}"

        # RFC 6749 allows only plain ASCII, with no quote or backslash.
        plain = re.sub(r"[^ !#-\[\]-~]", "?", description)
        return {"error": self.code, "error_description": plain}
