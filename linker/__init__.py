"""Select auxiliary texts, and train, evaluate and run the linker."""
