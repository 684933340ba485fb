"""A small network over the evidence, whose score is a sum with one term per group of features."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from linker.evidence.gathering import Evidence, group_widths
from linker.examples import AUX_KINDS
from linker.settings import LinkerSettings

HIDDEN_UNITS = 16
INPUT_DROPOUT = 0.15
WEIGHT_DECAY = 1.0
# Every term also sees these groups, to learn when its own evidence matters.
_SHARED_GROUPS = ("base", "prior", "name")


def _with_deficits(features: Tensor) -> Tensor:
    """Add how far each value lies below the best among the mention's candidates."""
    return torch.cat([features, features - features.amax(0)], 1)


class EvidenceRanker(nn.Module):
    mean: Tensor
    scale: Tensor
    owns: Tensor
    sees: Tensor
    is_base: Tensor

    def __init__(self, settings: LinkerSettings, vector_width: int) -> None:
        super().__init__()
        widths = group_widths(settings)
        self.groups = list(widths)
        owners = 2 * [group for group, width in widths.items() for _ in range(width)]
        self.width = len(owners)
        # The first column of an auxiliary group tells whether the mention has such texts.
        self.first_columns = [owners.index(group) for group in self.groups]
        owns = torch.tensor([[owner == group for owner in owners] for group in self.groups])
        shared = torch.tensor([owner in _SHARED_GROUPS for owner in owners])
        self.register_buffer("owns", owns.float(), persistent=False)
        sees = (owns | shared).float().repeat_interleave(HIDDEN_UNITS, 0)
        self.register_buffer("sees", sees, persistent=False)
        is_base = torch.tensor([group not in AUX_KINDS for group in self.groups])
        self.register_buffer("is_base", is_base, persistent=False)
        self.register_buffer("mean", torch.zeros(self.width))
        self.register_buffer("scale", torch.ones(self.width))

        self.hidden = nn.Linear(self.width, HIDDEN_UNITS * len(self.groups))
        self.output = nn.Parameter(torch.randn(len(self.groups), HIDDEN_UNITS) / 16)
        self.direct = nn.Parameter(torch.zeros(self.width))
        # Learns which kinds of entity suit which kinds of context: a team after "plays for".
        self.fit = nn.Linear(vector_width, vector_width)
        nn.init.zeros_(self.fit.weight)
        nn.init.zeros_(self.fit.bias)
        self.input_dropout = nn.Dropout(INPUT_DROPOUT)
        self.dropout = nn.Dropout(settings.dropout)

    def adapt(self, training: Sequence[Evidence]) -> None:
        """Standardise the features. One that never varies in training is ignored ever after."""
        rows = torch.cat([_with_deficits(evidence.features) for evidence in training])
        spread = rows.std(0, correction=0)
        self.mean.copy_(rows.mean(0))
        self.scale.copy_(torch.where(spread > 1e-6, 1 / spread.clamp(min=0.02), 0))

    def forward(self, batch: Sequence[Evidence]) -> tuple[Tensor, Tensor]:
        """Return the shares, [candidates, groups], and the standardised features."""
        device = self.mean.device
        rows = torch.cat([_with_deficits(evidence.features) for evidence in batch]).to(device)
        standard = (rows - self.mean) * self.scale
        inputs = self.input_dropout(standard)
        hidden = nn.functional.linear(inputs, self.hidden.weight * self.sees, self.hidden.bias)
        units = self.dropout(nn.functional.gelu(hidden)).unflatten(1, (-1, HIDDEN_UNITS))
        shares = (units * self.output).sum(2) + inputs @ (self.direct * self.owns).T
        shares = shares * (self.is_base | ((rows * self.mean)[:, self.first_columns] > 0))

        entities = torch.cat([evidence.entities for evidence in batch]).to(device).float()
        mentions = torch.stack([evidence.mention for evidence in batch]).to(device).float()
        counts = torch.tensor([len(evidence.entities) for evidence in batch], device=device)
        wanted = self.fit(mentions).repeat_interleave(counts, 0, output_size=len(entities))
        is_context = torch.tensor([group == "context" for group in self.groups], device=device)
        return shares + 2 * (wanted * entities).sum(1, keepdim=True) * is_context, standard
