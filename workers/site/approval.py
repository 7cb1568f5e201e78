"""From a proposal to an acceptance: the sheet, and who must say yes."""

import os
from collections.abc import Mapping

from computations.errors import Refusal
from computations.opening import opening_steps
from computations.study import Step, Study, parse_study
from workers.protocol.keys import RunKey, fingerprint, sha256
from workers.protocol.messages import Acceptance, Answer, Approval, Proposal
from workers.protocol.packing import Malformed
from workers.protocol.sheet import Sheet, StepSheet
from workers.site.files import replace_file
from workers.site.gate import admit_run
from workers.site.home import Home
from workers.site.store import Store
from workers.site.workspace import attachment_path


def receive_proposal(home: Home, store: Store, proposal: Proposal, attachments: Mapping[str, bytes]) -> None:
    plan, known = proposal.plan, store.run(proposal.run)
    own = plan.member(home.name)
    if own.identity != home.identity.public or own.mapping != proposal.mapping.digest:
        raise Refusal("approval", "the plan names another key or mapping than this site's")
    if known:
        if Proposal.model_validate_json(known["proposal"]).plan.digest != plan.digest:
            raise Refusal("approval", "the plan of a run cannot change. Start a new run")
        return
    admit_run(home.policy, plan)
    for name in parse_study(plan.study).attachments():
        if name not in attachments or sha256(attachments[name]) != plan.attachments.get(name):
            raise Malformed("an attachment is not the one that the plan names")
        replace_file(attachment_path(home.run_folder(plan.run), plan, name), attachments[name])
    store.query(
        "INSERT INTO runs (run, proposal, secret) VALUES (?, ?, ?)",
        plan.run,
        proposal.model_dump_json(),
        os.urandom(32),
    )


def approve(store: Store, approval: Approval) -> None:
    known = store.run(approval.run)
    if known is None or Proposal.model_validate_json(known["proposal"]).plan.digest != approval.plan:
        raise Refusal("approval", "the approval is for another plan than the one that this site saw")
    store.query("UPDATE runs SET approval = ? WHERE run = ?", approval.model_dump_json(), approval.run)


def answer(home: Home, store: Store, run: str) -> Answer:
    known = store.run(run)
    if known is None or known["outcome"]:
        raise Refusal("approval", "the run has ended at this site")
    proposal, policy = Proposal.model_validate_json(known["proposal"]), home.policy
    plan = proposal.plan
    sheet = approval_sheet(proposal, parse_study(plan.study), home.name)
    if strangers := [m.site for m in plan.roster if m.site != home.name and home.peers.get(m.site) != m.identity]:
        return Answer(
            run=run, sheet=sheet, waiting=f"The site has not pinned the keys of {', '.join(strangers)}"[:2000]
        )
    if policy.approval != "standing" and not known["approval"]:
        return Answer(run=run, sheet=sheet, waiting="It must be approved at the site" * (policy.approval == "site"))
    key = RunKey(known["secret"]).public
    acceptance = Acceptance(site=home.name, plan=plan.digest, run_key=key, thresholds=policy.thresholds)
    return Answer(run=run, sheet=sheet, acceptance=acceptance.signed_by(home.identity))


def approval_sheet(proposal: Proposal, study: Study, site: str) -> Sheet:
    plan = proposal.plan
    return Sheet(
        requester=plan.requester,
        consortium=plan.consortium,
        study=study.name,
        dataset=proposal.mapping.dataset,
        peers={member.site: fingerprint(member.identity) for member in plan.roster if member.site != site},
        steps=tuple(map(_step_sheet, study.steps)),
    )


def _step_sheet(step: Step) -> StepSheet:
    site_steps = [*opening_steps(step.parameters), *step.computation.site_steps(step.parameters).values()]

    def described(*verbs: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(one.releases for one in site_steps if one.verb in verbs))

    return StepSheet(
        name=step.name,
        title=step.computation.title,
        variables=tuple(step.parameters.used_variables()),
        totals=described("sum", "count"),
        per_site=described("collect"),
        kept=described("each"),
        max_rounds=step.computation.max_rounds(step.parameters),
    )
