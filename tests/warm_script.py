"""Stands in for a console script, such as `pytest`, in a shell: has a template run it, and ends with its exit code.

    python -I -S warm_script.py CONNECTION SCRIPT [ARGUMENT ...]

`CONNECTION` is the descriptor that leads to the template (`warm_python.py`), and `SCRIPT` is the real script's path.
"""

import json
import os
import socket
import sys

MOST_ANSWER_BYTES = 100
STREAMS = (0, 1, 2)


def main(descriptor, script, *arguments):
    environment = dict(os.environ)
    # What the script starts lacks the connection, and must find the real scripts.
    _stand_ins, _, environment["PATH"] = environment["PATH"].partition(os.pathsep)
    request = {
        "arguments": [sys.executable, script, *arguments],
        "folder": os.getcwd(),
        "environment": environment,
        "is_a_new_session": False,
        "wants_the_exit_code": True,
    }
    with socket.socket(fileno=int(descriptor)) as connection:
        socket.send_fds(connection, [json.dumps(request).encode()], STREAMS)
        return int(connection.recv(MOST_ANSWER_BYTES))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
