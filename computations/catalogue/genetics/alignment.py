"""Which variants all sites share, and which of each site's alleles is which."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from computations.arrays import Integers, Mask
from computations.cohort import Cohort, Genotypes, Variants
from computations.contract import site_step
from computations.errors import BadInput

MAX_VARIANTS = 20_000_000
UNKNOWN = "0"
"""What PLINK writes for an allele that nobody at the site carries."""
_NUMBERED = {"23": "X", "24": "Y", "25": "XY", "26": "MT", "M": "MT"}
_BASES = (UNKNOWN, "A", "C", "G", "T")
Texts = NDArray[np.object_]


def step_genotypes(cohort: Cohort) -> Genotypes:
    """A step uses one variable of this type."""
    names = cohort.parameters.used_variables()
    return cohort.genotypes(next(name for name in names if cohort.variables[name].type == "genotypes"))


def sorted_alleles(variants: Variants) -> tuple[list[str], Integers, Mask]:
    """The spellings, each variant's pair of them in alphabetical order, and where that reverses the file's order.

    Files list the rarer allele first, which is a fact about the site's people and so is not sent.
    """
    spelt = {
        text: UNKNOWN if text == "." else text.upper() for text in {*variants.counted.texts, *variants.other.texts}
    }
    rank = {text: index for index, text in enumerate(sorted(set(spelt.values())))}
    counted, other = (
        np.array([rank[spelt[text]] for text in labels.texts], np.min_scalar_type(len(rank)))[labels.codes]
        for labels in (variants.counted, variants.other)
    )
    return list(rank), np.stack([np.minimum(counted, other), np.maximum(counted, other)]), counted > other


@site_step.layout("The name, place and two alleles of every variant in the site's files")
def variant_list(cohort: Cohort) -> dict[str, Any]:
    variants = step_genotypes(cohort).variants
    if len(variants.positions) > MAX_VARIANTS:
        raise BadInput(f"a step takes at most {MAX_VARIANTS:,} variants; split them by chromosome", shareable=True)
    spellings, pairs, _ = cohort.cached("alleles", lambda: sorted_alleles(variants))
    return {
        "names": variants.names,
        "chromosome_names": list(variants.chromosomes.texts),
        "chromosomes": variants.chromosomes.codes,
        "positions": variants.positions,
        "allele_names": spellings,
        "alleles": pairs,
    }


@dataclass
class Aligned:
    """The shared variants, in the first site's order and on its strand."""

    names: Texts
    chromosome_names: Texts
    chromosomes: Integers
    positions: Integers
    alleles: Texts
    """2 × variants."""
    places: dict[str, Integers]
    """For each site, where each variant stands in its files."""
    swapped: dict[str, Mask]
    """For each site, where its alphabetically first allele is the second of `alleles`."""
    dropped: dict[str, int]
    warnings: list[str]

    @property
    def autosomal(self) -> Mask:
        return np.isin(self.chromosome_names, ["X", "Y", "MT"], invert=True)[self.chromosomes]


class _Listed:
    """One site's list, with chromosomes and alleles as codes that all sites share."""

    def __init__(
        self,
        sent: Mapping[str, Any],
        by_position: bool,
        chromosomes: dict[str, int],
        alleles: dict[str, int],
        split: Callable[[bytes], list[str]],
    ):
        plain = [text.upper().removeprefix("CHR") for text in sent["chromosome_names"]]
        plain = [_NUMBERED.get(text, text) for text in plain]
        self.chromosomes = np.array([chromosomes.setdefault(c, len(chromosomes)) for c in plain])[sent["chromosomes"]]
        self.alleles = np.array([alleles.setdefault(a, len(alleles)) for a in sent["allele_names"]], np.int32)[
            sent["alleles"]
        ]
        self.positions = sent["positions"]
        self.keys = self.names = split(sent["names"])
        if by_position or "." in self.names:
            codes = zip(sent["chromosomes"].tolist(), self.positions.tolist(), strict=True)
            places = [f"{plain[chromosome]}:{position}" for chromosome, position in codes]
            self.names = [place if name == "." else name for name, place in zip(self.names, places, strict=True)]
            self.keys = places if by_position else self.names

    def find(self, keys: list[str]) -> Integers:
        """Where each key stands: -1 if nowhere, and -2 if in several places."""
        if keys is self.keys and len(set(keys)) == len(keys):
            return np.arange(len(keys), dtype=np.int32)
        place = dict(zip(self.keys, range(len(self.keys)), strict=True))
        if len(place) < len(self.keys):
            place |= {key: -2 for index, key in enumerate(self.keys) if place[key] != index}
        return np.fromiter(map(place.get, keys, repeat(-1)), np.int32, len(keys))


def align(offered: Mapping[str, Mapping[str, Any]], by_position: bool) -> Aligned:
    chromosomes: dict[str, int] = {}
    alleles = {base: code for code, base in enumerate(_BASES)}
    # Sites with the same chip list the same names, which are then split and searched once.
    split = cache(lambda names: names.decode().split("\n"))
    lists = {site: _Listed(sent, by_position, chromosomes, alleles, split) for site, sent in offered.items()}
    first = next(iter(lists.values()))
    own = first.find(first.keys)
    places = {site: own if listed.keys == first.keys else listed.find(first.keys) for site, listed in lists.items()}
    pairs = {site: listed.alleles.take(places[site], axis=1, mode="clip") for site, listed in lists.items()}
    reference = first.alleles.copy()
    for pair in pairs.values():
        replace = (reference == 0).any(axis=0)
        reference[:, replace] = pair[:, replace]
    snp = np.asarray(((reference > 0) & (reference < len(_BASES))).all(axis=0))
    complement = np.where(snp, len(_BASES) - reference, reference)

    swapped, flipped, fits = {}, {}, reference.all(axis=0) & (reference[0] != reference[1])
    for site, pair in pairs.items():
        same, turned, same_flipped, turned_flipped = (
            ((pair == one) | (pair == 0)).all(axis=0)
            for one in (reference, reference[::-1], complement, complement[::-1])
        )
        swapped[site], flipped[site] = ~same & (turned | ~same_flipped), ~same & ~turned
        fits &= same | turned | same_flipped | turned_flipped
    checks = {
        "not at every site": np.any([place == -1 for place in places.values()], axis=0),
        "listed twice at a site": np.any([place == -2 for place in places.values()], axis=0),
        "on different chromosomes": np.any(
            [one.chromosomes[np.maximum(places[site], 0)] != first.chromosomes for site, one in lists.items()], axis=0
        ),
        "strand-ambiguous (A/T or C/G)": snp & (reference.sum(axis=0) == len(_BASES)),
        "alleles do not match": ~fits,
    }
    kept, dropped = np.ones(len(first.keys), bool), {}
    for reason, failed in checks.items():
        dropped[reason] = int((kept & failed).sum())
        kept &= ~failed
    elsewhere = [one.keys for one in lists.values() if one.keys != first.keys]
    dropped["not at every site"] += len(set().union(*elsewhere).difference(first.keys)) if elsewhere else 0
    if not kept.any():
        counts = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
        advice = "" if by_position else '. If the sites name variants differently, set match_by = "position"'
        raise BadInput(f"genotypes: no variant can be aligned across the sites ({counts}){advice}")

    warnings = []
    for site, listed in lists.items():
        if count := int(flipped[site][kept].sum()):
            warnings.append(f"{site} reports {count:,} variants on the other strand. They were flipped.")
        if count := int((listed.positions[places[site][kept]] != first.positions[kept]).sum()):
            warnings.append(
                f"{site} places {count:,} variants elsewhere than the first site, whose positions are shown."
            )
    return Aligned(
        np.array(first.names, object)[kept],
        np.array(list(chromosomes), object),
        first.chromosomes[kept],
        first.positions[kept],
        np.array(list(alleles), object)[reference[:, kept]],
        {site: place[kept] for site, place in places.items()},
        {site: turned[kept] for site, turned in swapped.items()},
        dropped,
        warnings,
    )
