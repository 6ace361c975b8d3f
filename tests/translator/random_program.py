"""Seeded random x86-64 programs, which write a digest of their registers, flags and memory."""
import random

# RSP is the stack, R15 the digest and R14 the base of the data. R10 and R11 are the translator's own.
REGISTERS = "rax rcx rdx rbx rbp rsi rdi r8 r9 r12 r13".split() + ["r10", "r11", "rcx"] * 3
CONDITIONS = "o no b ae e ne be a s ns p np l ge le g".split()
FUNCTIONS = 12
FAULT_SIZE = 8

START = f"""
.intel_syntax noprefix
.text
.globl _start
_start:
    movabs rax, offset main
    jmp rax
.section .body, "awx"
main:
    lea r14, [rip + data]
    mov eax, 158                            # arch_prctl(ARCH_SET_FS, data)
    mov edi, 0x1002
    mov rsi, r14
    syscall
    .irp signal, 4, 11, 14
    lea rax, [rip + restorer]
    lea rcx, [rip + on_fault + (\\signal / 14) * (on_timer - on_fault)]
    push -1
    push rax
    push 0x14000004                         # SA_RESTART | SA_RESTORER | SA_SIGINFO
    push rcx
    mov eax, 13
    mov edi, \\signal
    mov rsi, rsp
    xor edx, edx
    mov r10d, 8
    syscall
    .endr
    .if TIMER
    .irp value, 30, 0, 30, 0
    push \\value
    .endr
    mov eax, 38                             # setitimer()
    xor edi, edi
    mov rsi, rsp
    syscall
    .endif
    .irp register, rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r15
    mov \\register, 12345
    .endr
    push ROUNDS
1:  call function0
    dec qword ptr [rsp]
    jnz 1b
    mov [r14], r15
    mov eax, 1
    mov edi, 1
    mov rsi, r14
    mov edx, 256
    syscall
    mov eax, 231
    xor edi, edi
    syscall
on_fault:                                   # adds the registers to the digest, and skips the instruction
    mov rax, [rdx + 40 + 8 * 17]
    and eax, 0x8d5
    .irp index, 0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 11, 12, 13, 14, 16
    imul rax, rax, 31
    add rax, [rdx + 40 + 8 * \\index]
    .endr
    mov [rdx + 40 + 8 * 7], rax
    add qword ptr [rdx + 40 + 8 * 16], {FAULT_SIZE}
on_timer:
    pxor xmm11, xmm11
    ret
restorer:
    mov eax, 15
    syscall
"""


def low_half(register):
    return register + "d" if register[1].isdigit() else "e" + register[1:]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines, self.tables, self.labels = [], [], 0

    def add(self, *lines):
        self.lines += lines

    def label(self):
        self.labels += 1
        return f".L{self.labels}"

    def register(self):
        return self.random.choice(REGISTERS)

    def memory(self):
        offset = self.random.randrange(240)
        return self.random.choice([f"[rip + data + {offset}]", f"[r14 + {offset}]", f"fs:[{offset}]"])

    def plain(self):
        a, b, choose = self.register(), self.register(), self.random.choice
        operation, number = choose("add sub xor adc sbb cmp or mov".split()), self.random.randrange(-999, 999)
        self.add(choose([
            f"{operation} {a}, {b}", f"{operation} {low_half(a)}, {number}",
            f"{operation} {a}, {self.memory()}",
            f"{operation} {self.memory()}, {a}", f"{operation} dword ptr {self.memory()}, {number}",
            f"test {a}, {b}", f"inc {a}", f"neg {a}", f"bswap {a}", f"xchg {a}, {b}", f"rol {a}, 1", "cmc",
            f"lea {a}, [{b} + {self.register()} * 4 + {number}]", f"lea {a}, [rip + data]",
            f"cmov{choose(CONDITIONS)} {a}, {b}", f"set{choose(CONDITIONS)} r11b", f"push {a}; pop {b}",
            f"mov ah, [rip + data + {number % 99}]", f"add [rip + data + {number % 99}], ch",
            f"movzx {a}, byte ptr {self.memory()}", f"xadd {self.memory()}, {a}",
            f"lock cmpxchg [rip + data + 8], {a}", f"movq xmm11, {a}", f"movq {a}, xmm11",
            f"movups xmm10, {self.memory()}; paddq xmm11, xmm10", f"crc32 {a}, qword ptr {self.memory()}",
            f"pinsrw xmm11, word ptr {self.memory()}, 3", f"vpaddd xmm11, xmm11, {self.memory()}",
            f"mov [rsp - 16], {a}; mov {b}, [rsp - 16]"]))

    def digest(self):
        self.add(f"crc32 r15, {self.register()}", "push rax; lahf; seto al; crc32 r15d, ax; pop rax")

    def condition(self, depth, function):
        end, other = self.label(), self.label()
        self.add(f"j{self.random.choice(CONDITIONS)} {other}")
        self.block(depth, function)
        self.add(f"jmp {end}", f"{other}:")
        self.block(depth, function)
        self.add(f"{end}:")

    def untaken_branches(self, depth, function):
        end = self.label()
        for _ in range(self.random.randrange(1, 15)):
            self.add(f"cmp {self.register()}, {self.random.randrange(4)}", f"je {end}")
        self.add(f"{end}:")

    def loop(self, depth, function):
        head = self.label()
        self.add(f"push {self.random.randrange(1, 4)}", f"{head}:")
        self.block(depth, function)
        self.add("dec qword ptr [rsp]", f"jnz {head}", "lea rsp, [rsp + 8]")

    def counted_loop(self, depth, function):
        head, end, kind = self.label(), self.label(), self.random.choice(["loop", "loope", "loopne"])
        self.add("and ecx, 3", f"{self.random.choice(['jrcxz', 'jecxz'])} {end}", f"{head}:", "add r11, r10",
                 f"{kind} {head}", f"{end}:")

    def switch(self, depth, function):
        table, end, arms, index = self.label(), self.label(), [self.label(), self.label()], self.register()
        base = self.random.choice([name for name in REGISTERS if name != index])
        self.tables.append(f"{table}: .quad {', '.join(arms)}")
        self.add(f"and {index}, 1", f"lea {base}, [rip + {table}]", f"jmp [{base} + {index} * 8]")
        for arm in arms:
            self.add(f"{arm}:")
            self.block(depth, function)
            self.add(f"jmp {end}")
        self.add(f"{end}:")

    def call(self, depth, function):
        if function + 1 == FUNCTIONS:
            return
        callee, register = self.random.randrange(function + 1, FUNCTIONS), self.register()
        if callee % 3 == 1:  # these pop an argument
            self.add("push rax")
        self.add(self.random.choice([f"call function{callee}", f"call [rip + pointer{callee}]",
                                     f"lea {register}, [rip + function{callee}]; call {register}"]))

    def oddity(self, depth, function):
        a, b, label = self.register(), self.register(), self.label()
        self.add(self.random.choice([
            f"call {label}; {label}: pop {a}", f"lea {a}, [rip + {label}]; push {a}; ret; {label}:",
            f"mov {a}, rsp; push {b}; mov rsp, {a}; mov {a}, 1", "mov eax, 24; syscall; mov r11d, 1",
            "and ecx, 15; lea rdi, [r14 + 40]; lea rsi, [r14 + 99]; rep movsb",
            f"{label}: mov {a}, [0]; .org {label} + {FAULT_SIZE}, 0x90",
            f"{label}: ud2; .org {label} + {FAULT_SIZE}, 0x90"]))

    def block(self, depth, function):
        nested = [self.condition] * 3 + [self.loop, self.switch, self.call, self.call] if depth else []
        for _ in range(self.random.randrange(1, 5)):
            for _ in range(self.random.randrange(4)):
                self.plain()
            write = self.random.choice(nested + [self.untaken_branches, self.counted_loop, self.oddity])
            write(depth - 1, function)
            if self.random.randrange(2):
                self.digest()


def source(seed):
    """Assemble it with the symbols ROUNDS and TIMER. The section .body may lie anywhere."""
    writer = Writer(seed)
    for function in range(FUNCTIONS):
        writer.add(f"function{function}:")
        writer.block(2, function)
        if not function:
            for _ in range(6):
                writer.call(0, 0)
        writer.add("ret 8" if function % 3 == 1 else "ret")
        writer.tables.append(f"pointer{function}: .quad function{function}")
    writer.add(".data", ".balign 64", "data: .fill 256, 1, 7", *writer.tables, "")
    return "\n".join([START, *writer.lines])
