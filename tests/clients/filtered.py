"""Runs a command under another program's seccomp filter. Usage: filtered.py wsl|docker COMMAND...

wsl has a listener that is told of nothing, as WSL2 with mirrored networking has.
docker refuses the calls that Docker 20.10 keeps for those who may trace any process.
"""

import ctypes
import errno
import platform
import struct
import subprocess
import sys

PR_SET_NO_NEW_PRIVS, SET_MODE_FILTER, NEW_LISTENER = 38, 1, 8
LOAD, JUMP_IF_EQUAL, RETURN, ALLOW, FAIL = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000
# seccomp, and then process_vm_readv, process_vm_writev and pidfd_getfd.
SECCOMP, *TRACING = {"x86_64": (317, 310, 311, 438), "aarch64": (277, 270, 271, 438)}[platform.machine()]
flags, refused = {"wsl": (NEW_LISTENER, []), "docker": (0, TRACING)}[sys.argv[1]]

steps = [(LOAD, 0, 0, 0)]
for number in refused:
    steps += [(JUMP_IF_EQUAL, 0, 1, number), (RETURN, 0, 0, FAIL | errno.EPERM)]
steps.append((RETURN, 0, 0, ALLOW))
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))

libc = ctypes.CDLL(None)
assert libc.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
assert libc.syscall(SECCOMP, SET_MODE_FILTER, flags, struct.pack("HP", len(steps), ctypes.addressof(code))) >= 0
sys.exit(subprocess.run(sys.argv[2:], check=False).returncode)
