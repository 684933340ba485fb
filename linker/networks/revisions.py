"""Which revision of a model on the Hugging Face Hub is loaded. A default never changes."""

from pathlib import Path

from huggingface_hub import constants, try_to_load_from_cache

REVISIONS = {
    "FacebookAI/roberta-base": "e2da8e2f811d1448a5b465c236feacd80ffbac7b",
    "FacebookAI/xlm-roberta-base": "e73636d4f797dec63c3081bb6ed5c7b0bb3f2089",
    "allenai/longformer-base-4096": "301e6a42cb0d9976a6d6a26a079fef81c18aa895",
    "answerdotai/ModernBERT-base": "8949b909ec900327062f0ebf497f51aef5e6f0c8",
    "dslim/bert-base-NER": "d1a3e8f13f8c3566299d95fcfc9a8d2382a9affc",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
    "xlnet/xlnet-base-cased": "ceaa69c7bc5e512b5007106a7ccbb7daf24b2c79",
}
# Their makers published only pickles. The Hub keeps the same weights as safetensors in a pull
# request, which `transformers` looks for only when it is online and asked for `main`.
_CONVERTED = ("allenai/longformer-base-4096", "xlnet/xlnet-base-cased")


def revision_of(name: str) -> str:
    return REVISIONS.get(name, "main")


def revision_of_weights(name: str) -> str:
    """A conversion that was downloaded once is taken ever after, so it needs no network."""
    if name not in _CONVERTED:
        return revision_of(name)
    snapshots = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots")
    converted = sorted(path.parent.name for path in snapshots.glob("*/model.safetensors"))
    return converted[0] if converted else "main"


def loaded_revision(name: str) -> str | None:
    """Give the commit whose weights were loaded. A folder has none."""
    if Path(name).exists():
        return None
    config = try_to_load_from_cache(name, "config.json", revision=revision_of(name))
    if name in _CONVERTED or not isinstance(config, str):
        return revision_of_weights(name)
    return Path(config).parent.name
