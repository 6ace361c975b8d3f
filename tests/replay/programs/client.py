#!/usr/bin/python3
"""Stands in for gdb: sends its standard input to the stub, and prints all that comes back."""
import re
import socket
import sys

with socket.socket(fileno=int(re.search(r"cat <&(\d)", " ".join(sys.argv))[1])) as stub:
    stub.sendall(sys.stdin.buffer.read())
    stub.shutdown(socket.SHUT_WR)
    while received := stub.recv(1 << 16):
        sys.stdout.buffer.write(received)
