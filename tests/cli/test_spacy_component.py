"""A pipeline with our component can be saved, moved and run in several processes."""

import os
import pickle
import shutil
import subprocess
import sys

import spacy

import quorael_builder as qb
from tests.support.namesakes import namesakes

IN_FORKED_WORKERS = """
import multiprocessing, spacy, sys
multiprocessing.set_start_method("fork")
nlp = spacy.load(sys.argv[1])
docs = [nlp("My Heron"), *nlp.pipe(["My Heron"] * 4, n_process=2, batch_size=1)]
print(*(entity.kb_id_ for doc in docs for entity in doc.ents))
"""


def test_a_saved_pipeline_needs_none_of_its_sources(workspace, tiny, tmp_path):
    (tmp_path / "list.csv").write_text("id,title,description\nP-1,Heron,A pump.\n")
    qb.import_entities(workspace, tmp_path / "list.csv")
    (workspace.path / "qbuild.toml").write_text(
        'contact = "ada@example.org"\n[prefill]\ndetector = "dictionary"'
    )
    qb.write_dataset(namesakes("answers", 10), data := tmp_path / "data")
    qb.train(
        data, model := workspace.path / "model", preset="light", encoder=tiny["bert"], epochs=1
    )
    nlp = spacy.blank("en")
    nlp.add_pipe("qbuild", config={"model": str(model), "workspace": str(workspace.path)})
    nlp.to_disk(saved := tmp_path / "saved")
    shutil.rmtree(workspace.path)
    spacy.load(saved).to_disk(saved)
    assert "ada@" not in (saved / "qbuild" / "qbuild.toml").read_text()
    # Where workers are spawned, spaCy pickles the pipeline for them.
    (nlp := spacy.load(saved))("My Heron")
    assert pickle.loads(pickle.dumps(nlp))("My Heron").ents[0].kb_id_ == "P-1"
    done = subprocess.run(
        [sys.executable, "-c", IN_FORKED_WORKERS, saved],
        env=os.environ | {"OMP_NUM_THREADS": "2"},
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert done.stdout.split() == ["P-1"] * 5, done.stderr
