"""What stands in the place of a secret."""

import re
from collections import Counter
from collections.abc import Callable

from inspector.masking.discovery import Secret
from inspector.values.placeholders import VARIABLE_PREFIX
from refserver.protocol.credentials import MASK, mask_of

MaskFor = Callable[[Secret], str]

# Any mask. The group is the name of its variable, if `VariableMasks` has made it.
ANY_MASK = re.compile(rf"{re.escape(MASK)}(?:~[0-9a-f]{{6}})?(?:\{{({VARIABLE_PREFIX}\w*)\}})?")
# It follows the mask of a number, which has to be a string in JSON.
NUMBER_TAG = "{number}"

_LONGEST_NAME = 40


def plain_mask(secret: Secret) -> str:
    return mask_of(secret.value)


class DistinctMasks:
    """Two values never get the same mask, so that a comparison can still show a difference."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __call__(self, secret: Secret) -> str:
        number = self._numbers.setdefault(secret.value, len(self._numbers) + 1)
        return f"{MASK}~{number}"


class VariableMasks:
    """Each mask names the environment variable from which a script or a case takes the value."""

    def __init__(self) -> None:
        self._variables: dict[str, str] = {}
        self._uses: Counter[str] = Counter()

    def __call__(self, secret: Secret) -> str:
        # A value that was masked before is told from others only by its name.
        is_masked = secret.value.startswith(MASK)
        variable = variable_for(secret.name) if is_masked else self._variable_of(secret)
        return f"{MASK}{{{variable}}}"

    def _variable_of(self, secret: Secret) -> str:
        if secret.value not in self._variables:
            variable = variable_for(secret.name)
            self._uses[variable] += 1
            if self._uses[variable] > 1:
                variable += f"_{self._uses[variable]}"
            self._variables[secret.value] = variable
        return self._variables[secret.value]


def variable_for(name: str) -> str:
    words = re.findall(r"[A-Z0-9]+", name.upper().removeprefix("MCP-PARAM-")[:_LONGEST_NAME])
    return "_".join([VARIABLE_PREFIX, *words])


def variable_in(mask: re.Match[str]) -> str:
    """For a match of `ANY_MASK`."""
    return mask[1] or VARIABLE_PREFIX
