"""Code that runs straight to a return, and its trace."""
from perfdata import pgd, pge, psb

PID = 7
RET = b"\xc3"


def nops(count):
    return b"\x90" * count


def visit(address, time):
    return psb(tsc=time) + pge(address) + pgd()
