/* The least of JIT compilers: it makes three functions, logs them in a jitdump, and calls each ten times. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, NOP = 0x90, RET = 0xc3, NAME_SIZE = 8 };

struct header {
    uint32_t magic, version, size, machine, padding, pid;
    uint64_t time, flags;
};

struct load {
    uint32_t kind, size;
    uint64_t time;
    uint32_t pid, tid;
    uint64_t virtual_address, address, code_size, index;
};

static uint64_t now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void compile(FILE *dump, uint8_t *code, size_t size)
{
    char name[NAME_SIZE];
    size_t name_size = snprintf(name, sizeof name, "made_%c", (int)('0' + size)) + 1;
    struct load load = { .size = sizeof load + name_size + size, .time = now(), .code_size = size };

    load.virtual_address = load.address = load.index = (uintptr_t)code;
    memset(code, NOP, size - 1);
    code[size - 1] = RET;
    fwrite(&load, sizeof load, 1, dump);
    fwrite(name, name_size, 1, dump);
    fwrite(code, size, 1, dump);
}

int main(void)
{
    struct header header = { 0x4a695444, 1, sizeof header, 62, 0, getpid(), now() };
    char path[32];

    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    FILE *dump = fopen(path, "w+");
    if (!dump || mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
        return 1;
    fwrite(&header, sizeof header, 1, dump);
    for (size_t size = 1; size <= 3; size++) {
        uint8_t *code =
            mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (code == MAP_FAILED)
            return 1;
        compile(dump, code, size);
        for (int round = 0; round < 10; round++)
            ((void (*)(void))code)();
    }
    return fclose(dump);
}
