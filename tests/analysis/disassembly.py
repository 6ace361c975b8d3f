"""Which function can call or jump to which, from objdump's listing of a static program."""
import bisect
import re
from collections import defaultdict

import harness

ANY, ANY_IFUNC = "any function", "any of libc's variants of a function for one processor"


def plain(name):
    """Without what tells namesakes apart, and what marks a cold part."""
    return re.sub(r"::h[0-9a-f]{16}|\.llvm\.\d+|@.*|( \[clone )?\.cold[.\d]*\]?", "", name)


def includes(targets, name):
    return ANY in targets or plain(name) in targets or (ANY_IFUNC in targets and name.startswith("__"))


class CallGraph:

    def __init__(self, program):
        listing = harness.run("nm", "--demangle", "--defined-only", "--numeric-sort", program).stdout
        self.aliases = defaultdict(set)
        for address, kind, name in (line.split(" ", 2) for line in listing.splitlines()):
            if kind in "tTwWi":
                self.aliases[int(address, 16)].add(plain(name))
        self.starts = list(self.aliases)
        self.known = set().union(*self.aliases.values())
        self.targets = {"call": defaultdict(set), "jump": defaultdict(set)}

        code = harness.run("objdump", "--disassemble", "--no-show-raw-insn", program).stdout
        branch = r"^ *(\w+):\t(?:(?:addr32|notrack|bnd|data16|cs) )*(call|j\w+) +(\*|\w+)"
        plt = re.findall(r"^ *(\w+):\t",
                         "".join(re.findall(r"section \.i?plt.*?(?:Disassembly|\Z)", code,
                                            re.DOTALL)), re.MULTILINE)
        for source, kind, target in re.findall(branch, code, re.MULTILINE):
            reached = {ANY} if target == "*" else {ANY_IFUNC} if target in plt else self.names_at(target)
            for name in self.names_at(source):
                self.targets["call" if kind == "call" else "jump"][name] |= reached

    def names_at(self, address):
        return self.aliases[self.starts[bisect.bisect(self.starts, int(address, 16)) - 1]]

    def allows(self, kind, caller, callee):
        return includes(self.targets[kind][plain(caller)], callee)

    def allows_through_jumps(self, caller, callee):
        """A frame whose entry was not seen may have been reached by tail calls."""
        reached = self.targets["call"][plain(caller)] | self.targets["jump"][plain(caller)]
        count = 0
        while count < len(reached):
            count = len(reached)
            reached = reached.union(*(self.targets["jump"][name] for name in reached))
        return includes(reached, callee)

    def check(self, calls):
        """How many distinct pairs of caller and callee were checked, and those that are ruled out."""
        pairs = {(call["caller"]["name"], call["name"], "jump" if call.get("tail") else
                  "either" if call.get("inferred") or call.get("resumed") else "call")
                 for call in calls if call["caller"] and not call.get("handler")}
        # No instruction calls Go's asyncPreempt: a signal handler makes up that call.
        pairs = {pair for pair in pairs if {plain(pair[0]), plain(pair[1])} <= self.known
                 and not pair[1].startswith("runtime.asyncPreempt.")}
        return len(pairs), sorted((caller, callee) for caller, callee, kind in pairs
                                  if not (self.allows_through_jumps(caller, callee) if kind ==
                                          "either" else self.allows(kind, caller, callee)))
