from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_through_others():
    packages = ("quorael_builder", "crawler", "annotation", "linker", "db")
    graph = grimp.build_graph(*packages, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 200
