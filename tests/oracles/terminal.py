"""Types at an interactive bash on a pseudo-terminal, and prints all that it shows.

The arguments alternate between what to type and what to wait for.
"""

import fcntl
import os
import pty
import select
import signal
import struct
import sys
import termios

pid, terminal = pty.fork()
if pid == 0:
    for number in signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP:
        signal.signal(number, signal.SIG_DFL)
    os.execvpe("bash", ["bash", "--norc", "--noediting", "-i"], {**os.environ, "TERM": "xterm", "HISTFILE": ""})
fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
shown, seen = b"", 0
for typed, expected in zip(sys.argv[1::2], sys.argv[2::2], strict=True):
    os.write(terminal, typed.encode())
    while (found := shown.find(expected.encode(), seen)) < 0:
        assert select.select([terminal], [], [], 120)[0], f"no {expected!r} in {shown!r}"
        shown += os.read(terminal, 4096)
    seen = found + len(expected)
sys.stdout.buffer.write(shown)
