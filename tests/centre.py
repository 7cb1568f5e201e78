"""A centre that a test steers message by message, so that it can misbehave towards real sites."""

import os
import uuid
from contextlib import contextmanager

import numpy as np
import pytest

from computations.errors import Refusal
from computations.study import parse_study
from workers.protocol.conductor import Conductor, Session
from workers.protocol.keys import RunKey
from workers.protocol.messages import Approval, Closing, Frame, Member, Plan, Proposal, Request
from workers.protocol.packing import pack
from workers.simulator.generated import Example
from workers.simulator.study_file import read_study_file
from workers.site.node import Node
from workers.site.policy import Policy

FIT = {"name": "fit", "computation": "regression", "outcomes": "volume", "formula": "age + sex"}
TABLE = {"name": "table", "computation": "describe", "variables": ["age"]}
PRIVATE = TABLE | {"epsilon": 4}


def people(count=90, **values):
    """Row i is at site i % 3, and has the rank i, so that `where` can pick any range of people."""
    rng = np.random.default_rng(0)
    variables = {
        "rank": {"type": "number"},
        "age": {"type": "number", "bounds": [0, 100]},
        "volume": {"type": "number", "bounds": [0, 10]},
        "sex": {"type": "category", "levels": ["male", "female"]},
        "smoker": {"type": "category", "levels": ["no", "yes"]},
    }
    generated = {
        "rank": np.arange(count),
        "age": rng.uniform(20, 80, count),
        "volume": rng.normal(5, 1, count),
        "sex": np.where(np.arange(count) % 2, "female", "male"),
        "smoker": rng.choice(["no", "yes"], count),
    }
    return Example(variables, [FIT], generated | values)


@contextmanager
def refused(rule, words=None):
    with pytest.raises(Refusal, match=words) as caught:
        yield
    assert caught.value.code == rule, caught.value


class Centre:
    def __init__(self, folder, example=None, sites=3, **policy):
        example = example or people()
        place = np.arange(example.rows) if example.person is None else np.asarray(example.person)
        self.file = read_study_file(example.write(folder / "data", place % sites))
        self.folder, self.homes = folder, self.file.make_homes(folder / "homes")
        self.nodes = {name: Node(home, durable=False) for name, home in self.homes.items()}
        self.set_policy(**policy)

    def set_policy(self, site="A", **settings):
        (self.homes[site].folder / "policy.toml").write_text(Policy(**settings).as_file(), "utf-8")

    def restart(self, site="A"):
        self.nodes[site].store.close()
        self.nodes[site] = Node(self.homes[site], durable=False)

    def plan(self, *steps, sites=None, **changes):
        self.key = RunKey(os.urandom(32))
        roster = [
            Member(site=name, identity=self.homes[name].identity.public, mapping=self.file.sites[name].mapping.digest)
            for name in sites or self.homes
        ]
        study = self.file.study.document | {"steps": list(steps or [FIT])}
        plan = {"run": uuid.uuid4().hex, "consortium": "brains", "requester": "an analyst", "study": study}
        return Plan(**plan | {"roster": roster, "seed": 0, "centre_key": self.key.public} | changes)

    def propose(self, plan, site="A", mapping=None):
        proposal = Proposal(plan=plan, mapping=mapping or self.file.sites[site].mapping)
        return self.nodes[site].handle(Frame(proposal, pack({}))).message

    def approve(self, plan, site="A", risks=()):
        approval = Approval(run=plan.run, plan=plan.digest, steward="a steward", risks=risks)
        return self.nodes[site].handle(Frame(approval)).message

    def open(self, *steps, **options):
        """A run that every site has accepted, with all of its risks."""
        plan = self.plan(*steps, **options)
        answers = [self.approve(plan, site, self.propose(plan, site).sheet.risks) for site in plan.sites]
        return Run(self, Session(plan, [answer.acceptance for answer in answers], self.key, None))

    def run(self, *steps, **options):
        return self.open(*steps, **options).finish()


class Run:
    def __init__(self, centre, session):
        self.centre, self.session, self.plan = centre, session, session.plan
        self.steps = parse_study(self.plan.study).steps
        self.conductor, self.evidence = Conductor(session, self.steps[0], 1), []

    def request(self):
        return self.conductor.request(self.evidence)

    def forged(self, site_step, *args, **changes):
        fields = {"run": self.plan.run, "round": self.conductor.round, "step": self.conductor.step.name}
        content = {"args": args, "kwargs": {}, "evidence": self.evidence}
        return Frame(Request(**fields | {"site_step": site_step} | changes), pack(content))

    def send(self, frame, site="A"):
        return self.centre.nodes[site].handle(frame)

    def advance(self):
        request = self.request()
        replies = [self.send(request, site) for site in self.plan.sites]
        self.evidence = [reply.encode() for reply in replies] if self.conductor.call.step.verb == "count" else []
        total = self.conductor.total(replies, request.digest)
        self.conductor.feed(total)
        return total

    def until(self, site_step):
        while not self.conductor.call.step.name.endswith(site_step):
            self.advance()
        return self

    def finish(self):
        for step in self.steps:
            if step is not self.steps[0]:
                self.conductor = Conductor(self.session, step, self.conductor.round)
            while self.conductor.result is None:
                self.advance()
        self.close()
        return self.conductor.result

    def close(self, outcome="done"):
        for site in self.plan.sites:
            self.send(Frame(Closing(run=self.plan.run, outcome=outcome)), site)
