"""The three designs of the linker, behind the interface of `linker.network`."""
