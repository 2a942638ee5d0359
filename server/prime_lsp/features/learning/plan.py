"""The planner's answer, and the checks that it must pass."""

import json
import re

from pydantic import Field, ValidationError

from prime_lsp.features.learning.briefing import Briefing
from prime_lsp.harness.catalog import Harness
from prime_lsp.harness.edits import Edit, draw_up
from prime_lsp.harness.records import Change
from prime_lsp.protocol.base import Model
from prime_lsp.protocol.errors import PrimeError, explain_invalid
from prime_lsp.protocol.public.harness import Scope

_OPENING = re.compile(r'\{\s*"')
"""Of an object, unlike the braces of a `{placeholder}` in a sentence."""


class Plan(Model):
    summary: str | None = None
    rationale: str | None = None
    expected_outcome: str | None = None
    evidence: list[str] | str | None = None
    edits: list[Edit] = Field(max_length=20)


def read_plan(reply: str, *, cut_off: bool) -> Plan:
    """The object may stand in a fence or among sentences. One that is broken is never repaired."""
    if cut_off:
        raise PrimeError("The planner's reply was cut off; run `/refine` again, on one point.")
    remedy = "run `/refine` again, or set a stronger `models.refine`"
    fence = 0 if _OPENING.match(reply.lstrip()) else max(0, reply.find("```json"))
    opening = _OPENING.search(reply, fence)
    try:
        found, _ = json.JSONDecoder(strict=False).raw_decode(
            reply, opening.start() if opening else 0
        )
        return Plan.model_validate_json(json.dumps(found))
    except ValidationError as error:
        problem = explain_invalid(error)[:300]
        raise PrimeError(f"The planner's reply is not a plan ({problem}); {remedy}.") from None
    except (ValueError, RecursionError):
        raise PrimeError(f"The planner's reply is not JSON; {remedy}.") from None


def changes_for(harness: Harness, scope: Scope, plan: Plan) -> list[Change]:
    changes = [draw_up(harness, scope, edit) for edit in plan.edits]
    keys = [change.key for change in changes]
    if twice := next((change for change in changes if keys.count(change.key) > 1), None):
        raise PrimeError(f"The plan edits the {twice.label} twice.")
    return [change for change in changes if change.after != change.before]


def check_seen(changes: list[Change], briefing: Briefing) -> None:
    """The planner replaces only what it has read, and only if that is still what is there."""
    for change in changes:
        if change.before and change.key not in briefing.whole:
            raise PrimeError(f"The planner was not shown the whole {change.label}.")
        if change.before != briefing.whole.get(change.key, {}):
            raise PrimeError(f"The {change.label} changed while the planner worked.")
