"""The label of a case in one era, `NAME@ERA`, as captures, reports and baselines have it."""

_SEPARATOR = "@"


def label_of(case_name: str, era: str) -> str:
    return f"{case_name}{_SEPARATOR}{era}"


def case_in(label: str) -> str:
    return label.partition(_SEPARATOR)[0]


def era_in(label: str) -> str:
    """Empty for a bare name."""
    return label.partition(_SEPARATOR)[2]
