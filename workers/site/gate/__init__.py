"""The release gate. Every rule on what may leave the site is applied here, and nowhere else.

`runs` judges a run as a whole, `differencing` sets it beside earlier ones, `steps` judges each round,
`noise` makes a private step's replies private, and `words` covers dictionaries, checks and errors.
"""

from workers.site.gate.runs import admit_check, admit_run
from workers.site.gate.steps import Gate
from workers.site.gate.words import public_count, public_levels, public_sentence

__all__ = ["Gate", "admit_check", "admit_run", "public_count", "public_levels", "public_sentence"]
