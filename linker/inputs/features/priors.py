"""What is believed before any text is read: the prior, or another linker's scores."""

import numpy as np

from linker.inputs.features.definition import define

FEATURES = (
    define(
        "prior",
        lambda mention: np.array(mention.example.priors),
        value=lambda priors: priors,
        log=lambda priors: np.log(priors + 1e-4),
        is_highest=lambda priors: priors == priors.max(),
        rivals=lambda priors: np.log(len(priors)),
    )
    + define(
        "prior",
        lambda mention: mention.example,
        links=lambda e: np.log1p([c.links for c in e.mention.candidates]),
        links_of_name=lambda e: np.log1p(sum(c.links for c in e.mention.candidates)),
        is_known=lambda e: [c.prior > 0 for c in e.mention.candidates],
        known_rivals=lambda e: np.log1p(sum(c.prior > 0 for c in e.mention.candidates)),
        popularity=lambda e: np.log1p([c.links for c in e.entities]),
        aliases=lambda e: np.log1p([c.aliases for c in e.entities]),
    )
    + define(
        "base",
        lambda mention: np.array(mention.example.base_scores),
        value=lambda scores: scores,
        is_highest=lambda scores: scores == scores.max(),
        probability=lambda scores: np.exp(scores - np.logaddexp.reduce(scores)),
    )
)
