"""Teach the name encoder which names mean one entity, as SapBERT and BioSyn do."""

import random
from collections import defaultdict

import numpy as np
import torch
from torch.nn import functional

from db.common.progress import track
from db.kb.own_names import OwnNames
from db.kb.store import KnowledgeBase
from linker.memory import Memory
from linker.networks.name_encoder import NameEncoder
from linker.retrievers.near_names import near_own_names

MAX_NAMES = 200_000
# With fewer entities of several names, there is nothing to generalise from.
MIN_ENTITIES = 50
STEPS, BATCH_ENTITIES = 300, 384
SHARPNESS = 20


def _synonyms(encoder: NameEncoder, kb: KnowledgeBase, memory: Memory) -> list[torch.Tensor]:
    """Give the vectors of each entity's names: the listed ones, and those labelled with it."""
    labelled = defaultdict(set)
    for trace in memory.traces:
        labelled[trace.entity].add(trace.meant)
    index, groups = near_own_names(kb, encoder).by_meaning, []
    for title, ids in OwnNames(kb).names_by_title(MAX_NAMES).items():
        written = sorted(labelled.get(title, ()))
        if len(ids) + len(written) > 1:
            vectors = [index.vectors(ids), *([encoder.written(written)] if written else [])]
            groups.append(torch.from_numpy(np.concatenate(vectors)))
    return groups


def train_name_encoder(encoder: NameEncoder, kb: KnowledgeBase, memory: Memory, seed: int) -> None:
    """In each batch, a name must be nearer to its synonym than to the other entities' names."""
    if len(groups := _synonyms(encoder, kb, memory)) < MIN_ENTITIES:
        return
    width, dice = groups[0].shape[1], random.Random(seed)
    start = torch.zeros(width, width) if encoder.adapter is None else encoder.adapter
    adapter = start.clone().requires_grad_()
    optimizer = torch.optim.AdamW([adapter], 1e-3, weight_decay=1)
    for _ in track(range(STEPS), "Learning synonyms"):
        batch = dice.sample(groups, min(len(groups), BATCH_ENTITIES))
        pairs = torch.stack([names[dice.sample(range(len(names)), 2)] for names in batch])
        first, second = functional.normalize(pairs + pairs @ adapter, dim=2).unbind(1)
        functional.cross_entropy(SHARPNESS * first @ second.T, torch.arange(len(batch))).backward()
        optimizer.step()
        optimizer.zero_grad()
    encoder.adapter = adapter.detach()
