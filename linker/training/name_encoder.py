"""Train the name encoder on a catalogue's synonyms, as SapBERT and BioSyn do."""

import random

import torch
from torch.nn import functional

from db.common.progress import track
from db.kb.own_names import OwnNames
from db.kb.store import KnowledgeBase
from linker.networks.name_encoder import NameEncoder
from linker.retrievers.near_names import near_own_names

MAX_NAMES = 200_000
# With fewer entities of several names, there is nothing to generalise from.
MIN_ENTITIES = 50
STEPS, BATCH_ENTITIES = 300, 384
LOGIT_SCALE = 20


def train_name_encoder(encoder: NameEncoder, kb: KnowledgeBase, seed: int) -> None:
    """Learn the adapter by a contrastive loss over each entity's names, as SapBERT does.

    One that is trained already stays, since an earlier ranker has learned from its scores.
    """
    synonyms = [ids for ids in OwnNames(kb).names_by_title(MAX_NAMES).values() if len(ids) > 1]
    if encoder.adapter is not None or len(synonyms) < MIN_ENTITIES:
        return
    index = near_own_names(kb, encoder).by_meaning
    groups = [torch.from_numpy(index.vectors(ids)) for ids in synonyms]
    width, rng = groups[0].shape[1], random.Random(seed)
    adapter = torch.zeros(width, width, requires_grad=True)
    optimizer = torch.optim.AdamW([adapter], 1e-3, weight_decay=1)
    for _ in track(range(STEPS), "Learning synonyms"):
        batch = rng.sample(groups, min(len(groups), BATCH_ENTITIES))
        pairs = torch.stack([names[rng.sample(range(len(names)), 2)] for names in batch])
        first, second = functional.normalize(pairs + pairs @ adapter, dim=2).unbind(1)
        functional.cross_entropy(
            LOGIT_SCALE * first @ second.T, torch.arange(len(batch))
        ).backward()
        optimizer.step()
        optimizer.zero_grad()
    encoder.adapter = adapter.detach()
