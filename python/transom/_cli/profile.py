"""`transom profile`: runs a script, and says what `enable()` would save in it."""

import argparse
import sys

import torch  # noqa: F401  (Its absence is reported before the script starts.)

import transom
from transom._cli.outputs import WriteFailures, check_distinct
from transom._cli.scripts import check_script, run_script


def run(options: argparse.Namespace) -> int:
    check_script(options.script)
    check_distinct({"--save": options.save}, [options.script])
    target = options.save and options.save.absolute()  # The script may change the folder.
    ending: BaseException | None = None

    def step() -> None:
        # However the script ends, its calls so far are worth a table.
        nonlocal ending
        try:
            run_script(options.script, options.arguments)
        except BaseException as error:
            ending = error

    profile = transom.profile(step)
    sys.stdout.flush()
    print(profile, file=sys.stderr)
    failures = WriteFailures()
    if target:
        with failures.noted(target):
            profile.save(target)
    failures.raise_any()
    if ending is not None:
        raise ending
    return 0
