"""The settings of the two recipes, and the network that they describe."""

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field, StringConstraints

from computations.arrays import Array
from computations.catalogue.learning.ct.pretrained import Pretrained
from computations.catalogue.learning.evaluation import Classifier, require_classes
from computations.catalogue.learning.learner import Shapes
from computations.catalogue.learning.normalisation import Scaling
from computations.catalogue.learning.settings import Schedule, allowed_cpus
from computations.catalogue.networks.clustering import Points
from computations.cohort import Cohort, Volume
from computations.errors import BadInput
from computations.model import Name
from computations.parameters import Uses
from computations.variables import Variable

if TYPE_CHECKING:
    from computations.catalogue.learning.ct.backbone import Backbone
    from computations.catalogue.learning.ct.network import ScanNetwork
    from computations.catalogue.learning.ct.scans import Scans

HubName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][\w.-]*(/[A-Za-z0-9][\w.-]*)?$", max_length=193)]
GRU_UNITS, SLICE_UNITS = 128, 64


class CtClassifier(Classifier):
    scans: Annotated[str, Uses("scan")] = Field(description="The CT scans, each with one label.")
    recipe: Literal["fast", "baseline"] = Field(
        "fast",
        description="fast classifies cached features of a few lung slices. baseline is the published COV19D "
        "baseline, which trains a ResNet and a GRU on every slice, and wants a GPU.",
    )
    backbone: HubName = Field(
        "microsoft/resnet-50", description="A pretrained ResNet, by its name on the hub or in each site's model folder."
    )
    slices: int = Field(24, ge=1, le=700, description="How many slices of a scan the fast recipe uses.")
    fine_tune: int = Field(
        0, ge=0, le=1000, description="Epochs in which the fast recipe goes on to train the backbone's last stage."
    )
    precision: Literal["auto", "float32"] = Field(
        "auto", description="auto runs the backbone in bfloat16 where the hardware has it."
    )
    adapt_to: Name | None = Field(None, description="A site with few labels, whose unlabelled scans are used too.")
    confidence: float = Field(0.7, ge=0.5, lt=1, description="A pseudo-label needs a probability above this.")
    align: bool | None = Field(
        None,
        description="Whether the adapt_to site matches its features' means and variances to the other sites'. "
        "By default fast does, and baseline does not.",
    )
    samples: int = Field(20, ge=2, le=1000, description="Passes of Monte Carlo dropout for each scan.")
    anchors: int = Field(11, ge=0, le=100, description="How many typical cases to find in the latent space.")
    overlays: Literal["new", "all", "none"] = Field(
        "new", description="Which scans get Grad-CAM overlays at their site. new is those held out or unlabelled."
    )

    @property
    def is_baseline(self) -> bool:
        return self.recipe == "baseline"

    @property
    def default_schedule(self) -> Schedule:
        if self.is_baseline:
            return Schedule(epochs=20, batch=5, learning_rate=1e-4, weight_decay=0, patience=5, strategy="fedavg")
        return Schedule(epochs=20, batch=32, learning_rate=1e-3, weight_decay=0.1, patience=0)

    @property
    def tuning_schedule(self) -> Schedule:
        return Schedule(self.fine_tune, 8, 1e-5, self.schedule.weight_decay, self.schedule.patience, "fedavg")

    @property
    def dropout(self) -> float:
        return 0.2 if self.is_baseline else 0.5

    @property
    def aligns(self) -> bool:
        return bool(self.adapt_to) and (not self.is_baseline if self.align is None else self.align)

    @property
    def scores_sites(self) -> bool:
        return super().scores_sites or bool(self.adapt_to)

    @property
    def may_leave_out(self) -> bool:
        return True

    def check(self, variables: Mapping[str, Variable]) -> None:
        super().check(variables)
        if self.is_baseline and not self.trains_locally:
            raise BadInput("strategy: the baseline normalises by batch at each site, so it needs fedavg or fedprox")
        if self.is_baseline and self.fine_tune:
            raise BadInput("fine_tune: the baseline recipe trains the whole backbone already")

    def may_be_missing(self, site: str) -> set[str]:
        return super().may_be_missing(site) | ({self.label} if site == self.adapt_to else set())

    def head_shapes(self, width: int, classes: int) -> Shapes:
        if not self.is_baseline:
            units = SLICE_UNITS
            shapes = {"slice.weight": (units, width), "slice.bias": (units,), "attention.weight": (1, units)}
        else:
            units, gates = GRU_UNITS, 3 * GRU_UNITS
            shapes = {f"norm.{name}": (width,) for name in ("gain", "bias", "running_mean", "running_sd")}
            for source, size in (("input", width), ("state", units)):
                shapes |= {f"gru.{source}.weight": (gates, size), f"gru.{source}.bias": (gates,)}
        return shapes | {"dense.weight": (classes, units), "dense.bias": (classes,)}

    def backbone_shapes(self, pretrained: Pretrained) -> Shapes:
        """The changes to the backbone that training may learn."""
        shapes = {}
        for name in pretrained.convolutions(None if self.is_baseline else int(self.fine_tune > 0)):
            kernel = pretrained.arrays[f"{name}.convolution.weight"].shape
            shapes[f"backbone.{name}.kernel"] = kernel
            shapes[f"backbone.{name}.scale"] = shapes[f"backbone.{name}.shift"] = kernel[:1]
        return shapes

    def load_backbone(self) -> "Backbone":
        from computations.catalogue.learning.ct.backbone import shared_backbone

        return shared_backbone(self.backbone, precise=self.precision == "float32")

    def read_scans(
        self, count: int, volume: Callable[[int], Volume], folder: Callable[[int], Path], width: int, *more: Any
    ) -> "Scans":
        from computations.catalogue.learning.ct.scans import Scans
        from computations.catalogue.learning.ct.slices import every_slice, lung_slices

        if self.is_baseline:
            return Scans(count, lambda row: every_slice(volume(row)), lambda row: folder(row) / "ct1-all", width, *more)
        name = f"ct1-lung{self.slices}"
        return Scans(
            count, lambda row: lung_slices(volume(row), self.slices), lambda row: folder(row) / name, width, *more
        )

    def network(
        self, backbone: "Backbone", scans: "Scans", scaling: Scaling, classes: int, labels: Any = None
    ) -> "ScanNetwork":
        from computations.catalogue.learning.ct.network import ScanNetwork

        shapes = {**self.head_shapes(backbone.pretrained.width, classes), **self.backbone_shapes(backbone.pretrained)}
        return ScanNetwork(shapes, backbone, scans, scaling, labels, self.dropout)

    def site_network(self, cohort: Cohort) -> "ScanNetwork":
        from computations.catalogue.learning.devices import limit_threads

        limit_threads(allowed_cpus(cohort))
        backbone = cohort.cached("ct.backbone", self.load_backbone)
        width = backbone.pretrained.width
        volume, folder = partial(cohort.volume, self.scans), partial(cohort.cache_folder, self.scans)
        scans = cohort.cached(
            "ct.scans",
            lambda: self.read_scans(len(cohort), volume, folder, width, cohort.workspace.scratch, cohort.progress),
        )
        labels = np.maximum(cohort.category(self.label), cohort.recall("pseudo_labels", -1))
        scaling = Scaling(*cohort.recall("scaling", (np.zeros(width), np.ones(width))))
        return self.network(backbone, scans, scaling, len(cohort.variables[self.label].levels), labels)

    def learner(self, cohort: Cohort) -> "ScanNetwork":
        require_classes(cohort)
        return self.site_network(cohort)

    def observations(self, cohort: Cohort) -> Array:
        summaries: Array = cohort.recall("ct.summaries")
        return summaries

    def points(self, cohort: Cohort, name: str) -> Points:
        return Points.of(*cohort.recall("ct.latent"))
