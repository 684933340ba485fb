"""Ways to find a mention's candidates, one to a file. `linker.model.assembly` lists them."""
