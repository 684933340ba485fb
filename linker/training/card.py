from linker.model.card import Epoch as Epoch
