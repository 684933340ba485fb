"""What must read the same in every release. Only public names are used here."""

import msgspec

import quorael_builder as qb

SENTENCE = "My Heron runs Linux, and I know Java."


def observe(folder, scratch):
    workspace = qb.Workspace(folder / "workspace")
    qb.export(workspace, scratch, labels="review,author-link")
    links = {}
    for model in sorted((folder / "models").iterdir()):
        with qb.Linker(model) as linker:
            found = linker.link_file(folder / "dataset")
        links |= {
            f"{model.name} {link.id} {each.entity}": each.probability
            for link in found
            for each in link.candidates
        }
    facts = {
        "status": qb.status(workspace),
        "lookup": qb.lookup(workspace, "Pythn"),
        "own": qb.lookup(workspace, "Zorb"),
        "reviewers": qb.agreement(workspace).reviewers,
        "dataset": qb.read_dataset(folder / "dataset").threads,
        "exported": qb.read_dataset(scratch).threads,
    }
    if (folder / "models" / "light" / "detector.safetensors").exists():
        with qb.Linker(folder / "models" / "light", workspace=workspace) as linker:
            facts["detected"] = [(link.start, link.end) for link in linker.link_text(SENTENCE)]
    return {"facts": msgspec.json.decode(msgspec.json.encode(facts)), "links": links}
