"""Several machines under Accelerate, as processes of this one."""

import os
import subprocess
import sys

from tests.support.studio import free_port


def launch(command, folders):
    """Start one process in each folder, as on so many machines."""
    port = str(free_port())
    program = [sys.executable, "-m", "accelerate.commands.launch", "--cpu"]
    program += ["--main_process_ip", "127.0.0.1", "--main_process_port", port]
    group = {
        "WORLD_SIZE": str(len(folders)),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": port,
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    return [
        subprocess.Popen(
            [*program, "-m", "quorael_builder", *command],
            env=os.environ | group | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
            cwd=folder,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        for rank, folder in enumerate(folders)
    ]
