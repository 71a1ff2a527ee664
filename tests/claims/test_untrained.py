"""Which claims hold before any training? Their notes must say so."""

import numpy as np
import pandas as pd
import torch
from helpers import ROOT, study
from made_up import MadeUp

from divnorm.claims.judge import judge
from divnorm.claims.table import CLAIMS, HOLDS_UNTRAINED
from divnorm.data.layouts.find import open_source
from divnorm.measure import activity, gini
from divnorm.measure.steps import Steps
from divnorm.networks.build import build_network
from divnorm.spec.resolve import recipe
from divnorm.tracing.layers import layer_outputs
from divnorm.tracing.operations import operations_of


class Untrained:
    def __init__(self, run, images):
        torch.manual_seed(run.seed)
        self.steps = Steps()
        settings = recipe(study("laptop"), run.model, "cifar100")
        self.model, self._images = build_network(settings.network, 100), images
        for layer in self.model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.momentum = 1  # without the images' statistics it would do nothing
        with torch.no_grad():
            self.model.train()(images)
        self.operations = operations_of(self.model, images[:3])
        self.layer_outputs = layer_outputs(self.operations)

    def batches(self, images):
        return [(self._images, None)]


def test_the_claims_about_sparsity_that_untrained_networks_satisfy_are_marked(test_data, tmp_path):
    pictures = iter(open_source(test_data / "data/cifar100", tmp_path).splits["validation"][0].read())
    pixels = torch.tensor(np.stack([np.asarray(next(pictures).decode()) for _ in range(32)])).permute(0, 3, 1, 2) / 255
    images = (pixels - pixels.mean()) / pixels.std()
    sources = {name: MadeUp(name, 0, seeds=3) for name in ("gini", "activity")}
    for run in sources["gini"].learned:
        network = Untrained(run, images)
        tables = {
            "gini": gini.measure(network, signed="abs", images=None),
            "activity": activity.measure(network, images=None),
        }
        for name, results in sources.items():
            results._tables[run.id, results.inputs.measurements[name].file] = tables[name]
    claims = [claim for claim in CLAIMS if claim.id.startswith("G")]
    held = [
        claim.id
        for claim in claims
        if judge(claim, sources[claim.statistic.quantity.evidence])["by_interval"] == "reproduced"
    ]
    assert held == [claim.id for claim in claims if HOLDS_UNTRAINED in claim.aside]


def test_the_claims_that_held_on_the_recorded_untrained_networks_are_marked():
    recorded = pd.read_csv(ROOT / "results/recorded/untrained.csv")
    marked = {claim.id.removesuffix("-cifar") for claim in CLAIMS if HOLDS_UNTRAINED in claim.aside}
    for claim in CLAIMS:  # a row about ImageNet and its repetition share their note
        assert claim.id in set(recorded.id) or f"{claim.id}-cifar" in set(recorded.id)
    assert set(recorded.id[recorded.by_interval == "reproduced"].str.removesuffix("-cifar")) == marked
