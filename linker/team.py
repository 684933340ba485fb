from linker.processes import is_leader as is_leader
