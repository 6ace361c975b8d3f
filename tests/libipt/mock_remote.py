"""A gdb remote on standard input and output, whose one stopped thread has a recorded Intel PT trace.

usage: mock_remote.py FOLDER TRACE     FOLDER has maps.txt and root/, as mktrace writes them
"""
import sys
from pathlib import Path

REGISTERS_BEFORE_RIP = 16
FEATURES = ("PacketSize=4000;QStartNoAckMode+;Qbtrace:pt+;Qbtrace:off+;Qbtrace-conf:pt:size+;"
            "qXfer:btrace:read+;qXfer:btrace-conf:read+")
CONFIGURATION = '<btrace-conf version="1.0"><pt size="0x10000"/></btrace-conf>'
SKYLAKE = '<pt-config><cpu vendor="GenuineIntel" family="6" model="94" stepping="3"/></pt-config>'


class Remote:
    def __init__(self, folder, trace):
        self.mappings = []
        for line in (folder / "maps.txt").read_text().splitlines():
            *numbers, path = line.split(maxsplit=3)
            address, size, offset = (int(number, 16) for number in numbers)
            self.mappings.append((address, (folder / "root" / path[1:]).read_bytes()[offset:offset + size]))
        self.trace = f'<btrace version="1.0"><pt>{SKYLAKE}<raw>{trace.read_bytes().hex()}</raw></pt></btrace>'
        self.recording = False

    def read_memory(self, address, size):
        for start, content in self.mappings:
            if start <= address < start + len(content):
                return content[address - start:address - start + size].hex()
        return "E01"

    def transfer(self, request):
        _, subject, _, annex, extent = request.split(":")
        if subject == "btrace-conf":
            document = CONFIGURATION if self.recording else '<btrace-conf version="1.0"/>'
        elif annex == "delta":
            return "E.Overflow."
        else:
            document = self.trace
        offset, size = (int(number, 16) for number in extent.split(","))
        return ("m" if offset + size < len(document) else "l") + document[offset:offset + size]

    def answer(self, request):
        if request.startswith("qSupported"):
            return FEATURES
        if request.startswith("qXfer:btrace"):
            return self.transfer(request)
        if request.startswith("Qbtrace:"):
            self.recording = request == "Qbtrace:pt"
        if request.startswith(("Qbtrace", "QStartNoAckMode", "H", "T", "D")):
            return "OK"
        if request.startswith("m"):
            return self.read_memory(*(int(number, 16) for number in request[1:].split(",")))
        registers = bytes(8 * REGISTERS_BEFORE_RIP) + self.mappings[0][0].to_bytes(8, "little")
        return {"?": "T05thread:1;", "qC": "QC1", "qfThreadInfo": "m1", "qsThreadInfo": "l", "qAttached": "1",
                "g": registers.hex()}.get(request, "")


def requests(stream):
    while byte := stream.read(1):
        if byte == b"$":
            yield b"".join(iter(lambda: stream.read(1) or b"#", b"#")).decode("latin-1")
            stream.read(2)


def main():
    remote = Remote(Path(sys.argv[1]), Path(sys.argv[2]))
    acknowledgement = b"+"
    for request in requests(sys.stdin.buffer):
        reply = remote.answer(request).encode()
        sys.stdout.buffer.write(b"%b$%b#%02x" % (acknowledgement, reply, sum(reply) % 256))
        sys.stdout.buffer.flush()
        if request == "QStartNoAckMode":
            acknowledgement = b""


if __name__ == "__main__":
    main()
