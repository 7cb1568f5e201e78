"""List the runs that wait, read a run's approval sheet, and approve or decline it."""

import argparse
import getpass
import sys
import textwrap
from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING

from portal.terminal import print_table, printable

if TYPE_CHECKING:
    from workers.protocol.sheet import Sheet
    from workers.site.approval import ProposedRun


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("which", nargs="?", metavar="RUN", help="the run, by its first digits")
    action = parser.add_mutually_exclusive_group()
    action.add_argument("--yes", action="store_true", help="approve without being asked")
    action.add_argument("--decline", action="store_true", help="refuse the run, or stop it if it is under way")
    parser.add_argument("--accept-risks", action="store_true", help="with --yes, for a sheet that names risks")
    parser.add_argument("--by", metavar="NAME", help="who decides, for the log (by default, your login)")
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    from computations.errors import BadInput
    from workers.site.approval import ProposedRun
    from workers.site.home import Home
    from workers.site.store import Store

    home = Home(arguments.home)
    with closing(Store(home.folder)) as store:
        runs = [ProposedRun(home, store, name) for name in store.open_runs() if name.startswith(arguments.which or "")]
        if arguments.which:
            if len(runs) != 1:
                raise BadInput(f"{'several runs start' if runs else 'no open run starts'} with {arguments.which}")
            _decide(runs[0], arguments)
        elif arguments.yes or arguments.decline:
            raise BadInput("name the run; commissure site approve lists them")
        elif runs:
            rows = [(one.run[:8], one.proposal.plan.requester, one.study.name, _state(one)) for one in runs]
            print_table(["Run", "Asked by", "Study", "State"], rows)
            print("\nRead a sheet with: commissure site approve RUN")
        else:
            print("No run is waiting.")


def _state(proposed: "ProposedRun") -> str:
    from computations.errors import Refusal

    try:
        obstacle = proposed.obstacle()
    except Refusal as refusal:
        return f"Refused under the rule {refusal.code}: {refusal}"
    return "Approved" if obstacle is None else obstacle or "It waits for approval"


def _decide(proposed: "ProposedRun", arguments: argparse.Namespace) -> None:
    from computations.errors import Refusal
    from workers.protocol.messages import Approval

    steward = (arguments.by or getpass.getuser())[:400]
    if arguments.decline:
        proposed.decline(steward)
        print("The run is declined. Nothing more of it leaves this site.")
        return
    sheet = proposed.sheet()
    print_sheet(sheet)
    if proposed.obstacle() is None:
        print("\nThe run is approved already.")
        return
    if arguments.yes and sheet.risks and not arguments.accept_risks:
        raise Refusal(
            "approval", "the rule approval asks that risks be accepted by name. Read them, and add --accept-risks"
        )
    question = "\nApprove, and accept these risks? [y/N] " if sheet.risks else "\nApprove? [y/N] "
    if not (arguments.yes or (sys.stdin.isatty() and input(question).lower() == "y")):
        print(f"\nNot approved yet. To approve: commissure site approve {proposed.run[:8]} --yes")
        return
    plan = proposed.proposal.plan
    proposed.approve(Approval(run=plan.run, plan=plan.digest, steward=steward, risks=sheet.risks), "site")
    obstacle = proposed.obstacle()
    print(f"\nApproved. {obstacle}: see commissure site trust." if obstacle else "\nApproved.")


def print_sheet(sheet: "Sheet") -> None:
    def say(label: str, items: str | Iterable[str]) -> None:
        for index, item in enumerate(filter(None, [items] if isinstance(items, str) else items)):
            start = f"  {'' if index else label:<22}"
            print(textwrap.fill(printable(item), 110, initial_indent=start, subsequent_indent=" " * 26))

    print(printable(sheet.study))
    say("Asked by", sheet.requester)
    say("Consortium", sheet.consortium)
    say("Other sites", (f"{site}  {fingerprint}" for site, fingerprint in sheet.peers.items()))
    say("Dataset", sheet.dataset)
    say("Variables", (f"{name}: {words}" for name, words in sheet.mapping.items()))
    for step in sheet.steps:
        print(f'\nStep "{step.name}": {step.title}')
        say("Settings", step.settings)
        say("Rounds", f"At most {step.max_rounds:,}, after the opening ones")
        say("Uses", ", ".join(step.variables))
        say("Only people whose", step.selection)
        say("Privacy", step.privacy)
        say("Leaves, as a total", step.totals)
        say("Readable per site", step.per_site)
        say("Stays here", step.kept)
        say("Not promised", step.notes)
    print("\nThe run as a whole")
    say("Budget", sheet.budget or "It spends none.")
    say("Not promised", sheet.notes)
    say("RISKS", sheet.risks)
