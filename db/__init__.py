"""What qbuild stores: records, dataset files, the corpus and the knowledge base."""
