"""The model of Li et al. (IJCAI 2022): two cross-encoders and a prior under one linear layer."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from linker.inputs.evidence import AuxTexts
from linker.inputs.examples import Example
from linker.inputs.features.definition import Feature
from linker.inputs.selection import select_texts
from linker.networks.base import ABSENT, BatchScores, Network, NoneHead, Prepared, candidate_counts
from linker.networks.encoders import Encoder
from linker.settings import LinkerSettings

ATTENTION_WINDOW = 64
COMBINER_RATE = 100
AUX_HEAD_RATE = 8
COSINE_SCALE = 20

Ids = list[int]


@dataclass
class PaperInputs:
    """The pieces of one mention's sequences; the lists of lists have one entry per candidate."""

    context: Ids
    context_descriptions: list[Ids]
    aux_descriptions: list[Ids]
    aux_texts: dict[str, Ids]


class PaperNetwork(Network[PaperInputs]):
    def __init__(self, settings: LinkerSettings, features: Sequence[Feature]) -> None:
        super().__init__(settings, [])
        base = ["context", "prior"] if settings.prior else ["context"]
        self.groups = [*(["base"] if settings.external_base else base), *settings.scored_kinds]
        options: dict[str, Any] = {
            "mixed_precision": settings.mixed_precision,
            "dropout": settings.dropout,
        }
        if not settings.external_base:
            self.encoder = Encoder(settings.encoder, **options)
            self.mention_markers = self.encoder.add_markers("<m>", "</m>")
            self.context_head = nn.Linear(self.encoder.width, 1, bias=False)
        if settings.scored_kinds:
            name = settings.aux_encoder or settings.encoder
            self.aux_encoder = Encoder(name, attention_window=ATTENTION_WINDOW, **options)
            self.aux_markers = self.aux_encoder.add_markers("<d>", "</d>", "<q>", "</q>")
            self.aux_head = nn.Linear(self.aux_encoder.width, 1, bias=False)
        self.dropout = nn.Dropout(settings.dropout)
        self.combiner = nn.Parameter(torch.ones(len(self.groups)))
        self.none_head = NoneHead(len(self.groups), settings.dropout)

    def encoders(self) -> dict[str, Encoder]:
        return {name: part for name, part in self.named_children() if isinstance(part, Encoder)}

    def parameter_groups(self) -> list[dict[str, Any]]:
        factors = {"combiner": COMBINER_RATE, "none_head": COMBINER_RATE, "aux_head": AUX_HEAD_RATE}
        groups: dict[int, list[Tensor]] = {}
        for name, weights in self.named_parameters():
            groups.setdefault(factors.get(name.partition(".")[0], 1), []).append(weights)
        return [
            {"params": members, "lr": self.settings.learning_rate * factor, "weight_decay": 0.01}
            for factor, members in groups.items()
        ]

    def prepare(self, examples: Sequence[Example]) -> list[Prepared[PaperInputs]]:
        return [self._prepare_one(example) for example in examples if not example.is_bystander]

    def _prepare_one(self, example: Example) -> Prepared[PaperInputs]:
        aux = select_texts(example, self.settings)
        descriptions = example.descriptions
        inputs = PaperInputs([], [], [], {})
        if "context" in self.groups:
            self._tokenize_context(inputs, example, descriptions, aux)
        if self.settings.scored_kinds:
            self._tokenize_aux(inputs, descriptions, aux)
        tokens = sum(len(inputs.context) + len(ids) for ids in inputs.context_descriptions)
        for texts in inputs.aux_texts.values():
            tokens += sum(len(texts) + len(ids) for ids in inputs.aux_descriptions)
        return Prepared(example, aux, inputs, tokens)

    def _tokenize_context(
        self, inputs: PaperInputs, example: Example, descriptions: list[str], aux: AuxTexts
    ) -> None:
        """Lay out `[CLS] context [SEP] description [SEP]` within the limit."""
        encoder, limit = self.encoder, self.settings.context_tokens
        opening, closing = self.mention_markers
        left, name, right = encoder.tokenize_around(example.context(4 * limit), limit // 2 - 4)
        context = [encoder.start_id, *left, opening, *name, closing, *right]
        room = limit - len(context) - 2
        if self.settings.append_aux:
            texts = [text for kind in aux.values() for text in kind]
            for ids in encoder.tokenize(texts, self.settings.aux_tokens):
                context += ids
        inputs.context = [*context[: encoder.max_tokens - room - 2], encoder.separator_id]
        inputs.context_descriptions = [
            [*ids, encoder.separator_id] for ids in encoder.tokenize(descriptions, room)
        ]

    def _tokenize_aux(self, inputs: PaperInputs, descriptions: list[str], aux: AuxTexts) -> None:
        """Lay out `<s> <d> description </d> </s> <q> text </q> … </s>`."""
        encoder, settings = self.aux_encoder, self.settings
        open_description, close_description, open_text, close_text = self.aux_markers
        inputs.aux_descriptions = [
            [encoder.start_id, open_description, *ids, close_description, encoder.separator_id]
            for ids in encoder.tokenize(descriptions, settings.description_tokens - 2)
        ]
        room = encoder.max_tokens - settings.description_tokens - 3
        for kind, texts in aux.items():
            tokenised = encoder.tokenize(texts, settings.aux_tokens - 2)
            if joined := [token for ids in tokenised for token in (open_text, *ids, close_text)]:
                inputs.aux_texts[kind] = [*joined[:room], encoder.separator_id]

    def forward(self, batch: Sequence[Prepared[PaperInputs]]) -> BatchScores:
        is_read = torch.cat(self.candidates_to_read(batch))
        features = torch.stack([self._feature(name, batch, is_read) for name in self.groups], 1)
        shares = features * self.combiner
        scores = shares.sum(1).masked_fill(~is_read.to(self.device), ABSENT)
        none = self.none_head(features, scores, candidate_counts(batch))
        return BatchScores(shares, scores[:, None], none)

    def _feature(
        self, name: str, batch: Sequence[Prepared[PaperInputs]], is_read: Tensor
    ) -> Tensor:
        """A kind's feature is zero where the mention has no such text."""
        if name in ("prior", "base"):
            examples = [prepared.example for prepared in batch]
            lists = [e.priors if name == "prior" else e.base_scores or [] for e in examples]
            return torch.tensor([value for own in lists for value in own], device=self.device)
        inputs = [prepared.inputs for prepared in batch]
        if name == "context":
            encoder, head = self.encoder, self.context_head
            pairs = [(own.context, ids) for own in inputs for ids in own.context_descriptions]
        else:
            encoder, head = self.aux_encoder, self.aux_head
            pairs = [
                (ids, own.aux_texts.get(name, [])) for own in inputs for ids in own.aux_descriptions
            ]
        feature = torch.zeros(len(pairs), device=self.device)
        if rows := [row for row, (_, second) in enumerate(pairs) if second and is_read[row]]:
            chosen = [pairs[row] for row in rows]
            if name == "context" and self.settings.bi_encoder:
                feature[rows] = self._compare(chosen)
            else:
                feature[rows] = self._read(encoder, head, chosen)
        return feature

    def _compare(self, pairs: Sequence[tuple[Ids, Ids]]) -> Tensor:
        """BLINK's way: read each side alone, and take the cosine of their mean states."""
        encoder = self.encoder
        sides = [tuple(ids) for left, right in pairs for ids in (left, [encoder.start_id, *right])]
        places = {ids: at for at, ids in enumerate(dict.fromkeys(sides))}
        present = encoder.pad([[1] * len(ids) for ids in places])
        states = encoder(encoder.pad_ids(list(places)), attention_mask=present)
        vectors = (states * present[..., None]).sum(1)[[places[ids] for ids in sides]]
        return COSINE_SCALE * torch.cosine_similarity(vectors[::2], vectors[1::2])

    def _read(self, encoder: Encoder, head: nn.Linear, pairs: Sequence[tuple[Ids, Ids]]) -> Tensor:
        """Turn the first token's state of each joined pair into a number."""
        ids = encoder.pad_ids([first + second for first, second in pairs])
        sides = encoder.pad([[1] * len(first) + [2] * len(second) for first, second in pairs])
        inputs = {"attention_mask": (sides > 0).long()}
        config = encoder.model.config
        if config.model_type == "longformer":
            inputs["global_attention_mask"] = torch.zeros_like(ids)
            inputs["global_attention_mask"][:, 0] = 1
        if config.model_type == "xlnet" or getattr(config, "type_vocab_size", 0) > 1:
            inputs["token_type_ids"] = (sides == 2).long()
        scores: Tensor = head(self.dropout(encoder(ids, **inputs)[:, 0]))
        return scores[:, 0]
