"""Which formats there are, what each preserves, and how to tell one from its content."""

import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name

from db.common.errors import BadInputError
from db.common.files import open_text, require_file
from db.common.records import SPLITS
from db.datasets.formats.documents import Notes, ReadJob
from db.datasets.native import first_fault, stream_dataset
from db.datasets.spool import StreamedDataset

NATIVE = "qbuild"
_DOCUMENTS = "ids, text, offsets, links"
_SPLIT_NAMES = {"validation": "dev", "testa": "dev", "testb": "test"}


@dataclass(frozen=True)
class Format:
    """Functions are named and not imported, since some need an extra.

    `entities` is the file that lists the entities beside the data, with its writer. `signature`
    matches the start of a file. `twin` is the suffix of a second file that the writer makes.
    Splits are preserved whenever the output is a folder.
    """

    suffix: str
    holds: str
    writer: str
    reader: str | None = None
    signature: str | None = None
    entities: tuple[str, str] | None = None
    takes_aux: bool = False
    twin: str = ""

    @property
    def preserves(self) -> frozenset[str]:
        return frozenset(self.holds.split(", "))


_WITH_NIL = f"{_DOCUMENTS}, nil, wikidata ids"
_BY_MENTION = "ids, links, page ids"
FORMATS = {
    "quorael": Format(
        ".json",
        "text, links, nil, candidates, page ids, topics, histories",
        "quorael:write",
        "quorael:read",
        r'\A\s*\{.*?"questions"\s*:\s*\[\s*(\]|\{.*?"question_title")',
    ),
    "aida": Format(".tsv", f"{_BY_MENTION}, nil", "aida:write", "aida:read", r"\A\s*-DOCSTART-"),
    "nif": Format(".ttl", _WITH_NIL, "nif:write", "nif:read", r"nif-core#>|nif-core#isString>"),
    "elevant": Format(".jsonl", _WITH_NIL, "elevant:write", "elevant:read", r'[{,]\s*"labels"\s*:'),
    "zelda": Format(
        ".jsonl",
        f"{_DOCUMENTS}, page ids",
        "zelda:write",
        "zelda:read",
        r'[{,]\s*"wikipedia_titles"\s*:',
    ),
    "kilt": Format(
        ".jsonl", f"{_BY_MENTION}, candidates", "linker_inputs:write_kilt", takes_aux=True
    ),
    "blink": Format(
        ".jsonl",
        f"{_BY_MENTION}, descriptions",
        "linker_inputs:write_blink",
        entities=("entities.jsonl", "linker_inputs:write_blink_catalogue"),
        takes_aux=True,
    ),
    "deep-ed": Format(
        ".csv",
        f"{_BY_MENTION}, candidates",
        "linker_inputs:write_deep_ed",
        takes_aux=True,
        twin=".conll",
    ),
    "huggingface": Format(
        ".parquet",
        f"{_WITH_NIL}, page ids, candidates, descriptions, topics, histories, rejections",
        "parquet:write",
        entities=("entities.parquet", "parquet:write_entities"),
    ),
    "spacy": Format(".spacy", _WITH_NIL, "docbin:write"),
}
_ALIASES = {
    "aida-conll": "aida",
    "conll": "aida",
    "genre": "kilt",
    "hf": "huggingface",
    "parquet": "huggingface",
    "docbin": "spacy",
}
_ALIASES |= dict.fromkeys(["deeped", "ment-norm", "rel", "fgs2ee"], "deep-ed")


def format_name(given: str) -> str:
    name = _ALIASES.get(given.lower(), given.lower())
    if name != NATIVE and name not in FORMATS:
        raise BadInputError(
            f"There is no format {given!r}. Choose from {NATIVE}, {', '.join(FORMATS)}."
        )
    return name


def _detect(path: Path) -> str | None:
    require_file(path)
    with open_text(path) as stream:
        start = stream.read(2**20)
    found = [
        n
        for n, form in FORMATS.items()
        if form.signature and re.search(form.signature, start, re.I | re.S)
    ]
    return found[0] if len(found) == 1 else None


def _split_of_file(path: Path) -> str | None:
    words = (_SPLIT_NAMES.get(word, word) for word in re.findall(r"[a-z]+", path.name.lower()))
    return next((word for word in words if word in SPLITS), None)


def read_format(path: Path, name: str | None = None) -> tuple[StreamedDataset, Notes]:
    """Read a file, or a folder of files named after splits."""
    members = sorted(path.iterdir()) if path.is_dir() else []
    files = (
        [each for each in members if _split_of_file(each) or each.stem == "data"]
        if members
        else [path]
    )
    if name == NATIVE or (
        path.is_dir() and (not files or any(m.name.lower() == "manifest.json" for m in members))
    ):
        return stream_dataset(path), Notes()
    is_guess, name = name is None, name or _detect(files[0])
    if name is None or (reader := FORMATS[name].reader) is None:
        readable = ", ".join(each for each, form in FORMATS.items() if form.reader)
        raise BadInputError(
            f"{path} is not recognised as a dataset. Name its format with --from ({readable}). "
            "Other linkers' predictions go to `qbuild evaluate --model FILE`."
        )
    into = ReadJob()
    for file in files:
        require_file(file)
        before = len(into.threads)
        try:
            resolve_name(f"{__package__}.{reader}")(file, into)
        except BadInputError as error:
            if not is_guess:
                raise
            raise BadInputError(
                f"{error} It was taken for the {name} format by how it begins; if it is another, "
                "see those that docs/formats.md lists."
            ) from None
        for thread in islice(into.threads.values(), before, None):
            if members and (split := _split_of_file(file)):
                thread.split = next(each for each in SPLITS if each == split)
            if fault := first_fault(thread):
                raise BadInputError(f"{file}: {fault}. Offsets must count code points.")
    if not into.threads:
        raise BadInputError(f"{path} holds no {name} documents. Check the file, and --from.")
    return StreamedDataset(
        path.stem, list(into.threads.values()), into.entities, into.about
    ), into.notes
