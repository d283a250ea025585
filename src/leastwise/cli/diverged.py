"""What the commands show of a gradient descent that diverged, before they give its error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from leastwise.cli.common import outputs, say
from leastwise.fitting.optimum import DivergedError
from leastwise.pipeline.steps import steps_of_descent
from leastwise.present.summary.working import story_of


@contextmanager
def showing_divergence(with_steps: bool, page: str | None, quiet: bool = False) -> Iterator[None]:
    """A context that prints a diverged run's story, unless `quiet`, and writes any page of it."""
    try:
        yield
    except DivergedError as error:
        descent = error.descent
        steps = steps_of_descent(descent) if with_steps else []
        if not quiet and (story := story_of(descent.solver.name, descent.history, steps)):
            say(story + "\n")
            sys.stdout.flush()
        if page is not None:
            from leastwise.present.report import diverged_report

            with outputs([page], []) as (output,):
                assert output is not None
                output.write(diverged_report(descent, steps, str(error)).encode())
        raise
