"""Read the concepts of a SKOS vocabulary as the lines of an entity list."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.sax import SAXException

from rdflib import DCTERMS, OWL, RDF, RDFS, SKOS, Graph, Literal, Namespace, URIRef
from rdflib.exceptions import ParserError

from db.common.errors import BadInputError, first_line
from db.common.files import read_text

logger = logging.getLogger(__name__)

_XL = Namespace("http://www.w3.org/2008/05/skos-xl#")
_TITLE = SKOS.prefLabel | _XL.prefLabel / _XL.literalForm
_ALIAS = SKOS.altLabel | SKOS.hiddenLabel | (_XL.altLabel | _XL.hiddenLabel) / _XL.literalForm
_DESCRIPTIONS = (SKOS.definition, SKOS.scopeNote, DCTERMS.description, RDFS.comment)
_NO_CONCEPTS = (SKOS.ConceptScheme, SKOS.Collection, SKOS.OrderedCollection, OWL.Ontology)
_DAMAGE = (SyntaxError, ValueError, AssertionError, IndexError, RecursionError, SAXException)


def _parse(path: Path, syntax: str) -> Graph:
    """None of these syntaxes has anything fetched. Without a base, ids would hold the folder."""
    try:
        return Graph().parse(data=read_text(path), format=syntax, publicID="skos:///")
    except (*_DAMAGE, ParserError) as error:
        raise BadInputError(
            f"{path} is not RDF in the syntax that its suffix names: {first_line(error)} Mend it, "
            "or end its name in .ttl for Turtle and .rdf for XML."
        ) from None


def _texts(graph: Graph, concept: Any, says: Any) -> list[tuple[str, str]]:
    """List each text after its language, without the region."""
    found = (each for each in graph.objects(concept, says) if isinstance(each, Literal))
    texts = {((each.language or "").lower().partition("-")[0], each.strip()) for each in found}
    return sorted(pair for pair in texts if pair[1])


def _fields(graph: Graph, concept: Any, language: str) -> dict[str, Any]:
    def texts(says: Any) -> list[str]:
        return [text for own, text in _texts(graph, concept, says)[::-1] if own in (language, "")]

    title, *names = texts(_TITLE)
    matches = sorted(map(str, graph.objects(concept, SKOS.exactMatch)))
    return {
        "id": str(concept) if isinstance(concept, URIRef) else None,
        "url": str(concept) if concept.startswith("http") else None,
        "title": title,
        "aliases": [sorted(names + texts(_ALIAS))],
        "description": next((text for says in _DESCRIPTIONS for text in texts(says)), ""),
        "wikidata": next((each for each in matches if "wikidata.org/entity/Q" in each), None),
    }


def read_concepts(path: Path, syntax: str, language: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """A concept with no label in `language` is read in the first language that it has one in."""
    graph, notes = _parse(path, syntax), Counter[str]()
    labelled = {*graph.subjects(_TITLE), *graph.subjects(RDF.type, SKOS.Concept)}
    others = {each for kind in _NO_CONCEPTS for each in graph.subjects(RDF.type, kind)}
    if not labelled - others:
        raise BadInputError(f"{path} has no skos:Concept. Export the vocabulary as SKOS.")
    for concept in sorted(labelled - others, key=str):
        languages = [own for own, _ in _texts(graph, concept, _TITLE)]
        if not languages or str(graph.value(concept, OWL.deprecated)).lower() == "true":
            notes["are deprecated or have no prefLabel, and are left out"] += 1
            continue
        own = language if {language, ""}.intersection(languages) else languages[0]
        if own != language:
            notes[f"have no prefLabel in {language!r}, and are read in {own!r}"] += 1
        yield f"{path}, {concept}", _fields(graph, concept, own)
    for note, count in notes.items():
        logger.warning("%s: %d concepts %s.", path, count, note)
