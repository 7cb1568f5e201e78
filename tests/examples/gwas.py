from dataclasses import dataclass

import numpy as np

from workers.simulator.generated import Example


def pack_calls(calls):
    """Variants × people, with -1 for a missing call, as the rows of a .bed file."""
    codes = np.pad(np.array([3, 2, 0, 1], np.uint8)[calls], ((0, 0), (0, -calls.shape[1] % 4)))
    return codes[:, 0::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6


def write_plink(stem, ids, variants, calls):
    stem.with_suffix(".fam").write_text("".join(f"{key} {key} 0 0 0 -9\n" for key in ids))
    stem.with_suffix(".bim").write_text("".join("{} {} 0 {} {} {}\n".format(*variant) for variant in variants))
    stem.with_suffix(".bed").write_bytes(b"\x6c\x1b\x01" + pack_calls(calls).tobytes())


@dataclass
class Chip:
    """Writes a site's PLINK files. `alter(site, variants, calls)` may change how that site lists them."""

    variants: list
    calls: np.ndarray
    alter: object = None

    def __call__(self, folder, rows, ids):
        variants, calls = [list(variant) for variant in self.variants], self.calls[:, rows[::-1]]
        if self.alter:
            variants, calls = self.alter(folder.name, variants, calls)
        write_plink(folder / "chip", ids[::-1], variants, calls)
        return {"files": "chip.bed"}


def example(people=150, variants=60, missing=0.01, binary=False, drift=0.15, seed=0, **parameters):
    """Two populations that differ in frequencies and in the trait, to which the first variant also adds."""
    rng = np.random.default_rng(seed)
    age, female, population = rng.uniform(18, 80, people), rng.random(people) < 0.5, rng.choice([-1, 1], people)
    frequency = rng.uniform(0.25, 0.75, (variants, 1)) + rng.uniform(-drift, drift, (variants, 1)) * population
    calls = rng.binomial(2, frequency).astype(np.int8)
    trait = 0.01 * age + 0.3 * female + 0.4 * population + 0.6 * calls[0] + rng.normal(size=people)
    calls[rng.random(calls.shape) < missing] = -1
    pairs = ["AG", "GA", "AC", "TC", "GT"]
    listed = [(1 + 22 * j // variants, f"rs{j}", 1000 * (j + 1), *pairs[j % 5]) for j in range(variants)]
    step = {"name": "scan", "computation": "gwas", "genotypes": "chip", "outcome": "trait", "formula": "age + sex"}
    return Example(
        variables={
            "age": {"type": "number"},
            "sex": {"type": "category", "levels": ["male", "female"]},
            "trait": {"type": "category", "levels": ["control", "case"]} if binary else {"type": "number"},
            "chip": {"type": "genotypes"},
        },
        steps=[step | {"ancestry": 1} | parameters],
        values={
            "age": age,
            "sex": np.where(female, "female", "male"),
            "trait": np.where(trait > np.median(trait), "case", "control") if binary else trait,
            "chip": Chip(listed, calls),
        },
    )
