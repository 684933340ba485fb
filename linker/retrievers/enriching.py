from linker import pipeline
from linker.detectors import LineOptions
from linker.model.assembly import assemble
from linker.model.filling import fill_in
from linker.model.parts import Model


def enrich(kb, dataset):
    return fill_in(dataset, kb, assemble(Model(), kb, LineOptions()))


def lacks_candidates(dataset):
    return pipeline.lacks_candidates(dataset.threads)
