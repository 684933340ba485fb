"""Answer in NIF, as GERBIL asks: the request's own graph, with the links added."""

from collections.abc import Mapping, Sequence

from rdflib import XSD, Literal

from db.datasets.formats import nif
from db.datasets.formats.documents import WriteJob
from db.datasets.formats.reading import ReadJob
from db.errors import BadInputError
from db.records import Dataset, Entity, text_thread
from linker.ranking.links import Link


class NifRequest:
    """A document that has phrases gets only those linked. In any other, mentions are detected."""

    def __init__(self, turtle: str) -> None:
        self.graph = nif.parse(turtle, "The request")
        documents = list(nif.documents(self.graph, ReadJob()))
        if not documents:
            raise BadInputError("The request has no nif:isString. Send a NIF context.")
        self.contexts = [context for context, _, _ in documents]
        self.threads = [
            text_thread(text, sorted({mention.span for mention in mentions}), name=str(at))
            for at, (_, text, mentions) in enumerate(documents)
        ]

    def answer(self, links: Sequence[Link], entities: Mapping[str, Entity], language: str) -> str:
        # GERBIL knows Wikipedia's URLs better than Wikidata's.
        pages = {t: Entity(t, "", id=entity.id) for t, entity in entities.items()}
        output = WriteJob(Dataset("", [], pages, {"language": language}))
        self.graph.remove((None, nif.NIF.referenceContext, None))
        self.graph.remove((None, nif.NIF.anchorOf, None))
        self.graph.remove((None, nif.ITS.taIdentRef, None))
        for link in links:
            context, span = self.contexts[int(link.thread)], (link.start, link.end)
            phrase = nif.add_phrase(self.graph, context, span, link.text, link.entity, output)
            confidence = Literal(link.sureness, datatype=XSD.double)
            self.graph.add((phrase, nif.ITS.taConfidence, confidence))
        self.graph.bind("nif", nif.NIF)
        self.graph.bind("itsrdf", nif.ITS)
        return self.graph.serialize(format="turtle")
