from linker.metrics import Correction as Correction
