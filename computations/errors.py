"""The ways in which a run can fail that a person can act on."""

from pydantic import ValidationError


class Problem(Exception):
    """A failure with a stable `code` and a sentence for people.

    Raised at a site, the sentence may name files, rows and ids, so it stays in the site's log. The
    portal hears the code and `variable`, unless `shareable` says that the sentence holds no data.
    """

    exit_status = 1
    kind = "failure"

    def __init__(self, message: str, *, code: str = "", variable: str = "", shareable: bool = False) -> None:
        super().__init__(message)
        self.code = code or self.kind
        self.variable = variable
        self.shareable = shareable


class BadInput(Problem):
    """A study, mapping or file is wrong."""

    exit_status = 2
    kind = "bad-input"


class Refusal(Problem):
    """A site's policy forbids a release. The sentence names the rule's remedy and holds no data."""

    exit_status = 3
    kind = "refusal"

    def __init__(self, rule: str, message: str) -> None:
        super().__init__(message, code=rule, shareable=True)


_EXTRAS = {"torch": "learning", "huggingface_hub": "learning", "nilearn": "imaging", "pydicom": "dicom", "boto3": "s3"}


def as_problem(error: Exception) -> Problem | None:
    """What a person can do about an error, or None if it is a fault of the program."""
    if isinstance(error, ModuleNotFoundError) and (extra := _EXTRAS.get((error.name or "").partition(".")[0])):
        return Problem(f"this needs Commissure to be installed with its extra [{extra}]", code="extra", shareable=True)
    return error if isinstance(error, Problem) else None


def problem_of(kind: str, code: str, message: str) -> Problem:
    """Rebuild a problem that was reported as text."""
    if kind == Refusal.kind:
        return Refusal(code, message)
    return (BadInput if kind == BadInput.kind else Problem)(message, code=code)


def invalid(error: ValidationError, place: str) -> BadInput:
    """Put pydantic's findings as `place: field: what is wrong`."""
    findings = []
    for finding in error.errors(include_url=False, include_input=False)[:5]:
        field = ".".join(str(part) for part in finding["loc"])
        reason = {"extra_forbidden": "is not a known setting", "missing": "is required"}.get(finding["type"])
        text = finding["msg"].removeprefix("Value error, ")
        findings.append(f"{field} {reason}" if reason else f"{field}: {text}" if field else text)
    return BadInput(f"{place}: {'; '.join(findings)}")
