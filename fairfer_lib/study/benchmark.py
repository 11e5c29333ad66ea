"""Large balanced pools of drawn faces, from which audits at any setting of the dials are sampled."""

from dataclasses import replace

import numpy as np
import pandas as pd

from fairfer_lib.audit.audit import Audit
from fairfer_lib.data.drawn import TIES, drawn_set, lean_weights
from fairfer_lib.models.embed import embed
from fairfer_lib.study.run import Study

PROBE = "pool"
PLANTED_BIAS = 0.9


def pools(study: Study) -> dict[str, Audit]:
    """The same pools as seen by a model trained without the bias dial, and by one trained with it.

    The test pool has a column ``pseudo <attribute>`` for each attribute, if the study can train classifiers.
    """
    assert study.file.dials
    size, seed = study.file.benchmark_pool, study.options.seed
    test, probe = drawn_set("test pool", size, seed=seed), drawn_set("probe pool", size, seed=seed)
    if study.file.attribute_classifier:
        guessed = study.pseudo_labels(study.probes[0], test)
        test = replace(
            test, table=test.table.assign(**{f"pseudo {name}": labels for name, labels in guessed.items()})
        )
    audits = {}
    for name, bias in {"fair": 0, "biased": study.file.dials.bias or PLANTED_BIAS}.items():
        model = study.but(model="trained", overrides=f"dials.bias={bias}").model
        audits[name] = Audit(
            embed(test, model), {PROBE: embed(probe, model)}, study.attributes, study.options
        )
    return audits


def at_dials(
    pool: Audit,
    test_mix: float,
    probe_mix: float,
    size: int,
    attribute: str,
    rng: np.random.Generator | None = None,
) -> Audit:
    """An audit of one attribute, on ``size`` test faces and ``size`` probe faces from the pools.

    Without ``rng`` the draws are evenly spaced, which for a large ``size`` gives the pools' own values.
    """

    def rows(labels: pd.DataFrame, lean: float) -> np.ndarray:
        cells = (
            labels.groupby(["expression", *dict.fromkeys(tied for _, tied, _ in TIES)]).ngroup().to_numpy()
        )
        order = np.lexsort([rng.random(len(cells)) if rng else cells, cells])
        weights = lean_weights(labels, lean)[order]
        points = np.sort(rng.random(size)) if rng else (np.arange(size) + 0.5) / size
        drawn = cells[order[np.searchsorted(np.cumsum(weights) / weights.sum(), points)]]
        # Chance picks the cells, whose faces are then dealt in turn. Repeating a face before its cell has
        # run out would add noise that the tests do not expect, and so add false alarms.
        turn = np.arange(size) - np.searchsorted(drawn, drawn)
        return order[np.searchsorted(cells[order], drawn) + turn % np.bincount(cells)[drawn]]

    test, probe = rows(pool.test.table, test_mix), rows(pool.probes[PROBE].table, probe_mix)
    return replace(pool.with_rows(test=test, probes={PROBE: probe}), attributes=[attribute])
