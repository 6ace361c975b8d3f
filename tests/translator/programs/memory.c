/* The program takes the whole address space to be its own. */
#include "cases.h"

static void map_over(uint64_t start, uint64_t size, int how)
{
    uint8_t *memory = mmap((void *)start, size, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | how, -1, 0);

    CHECK(memory == (void *)start);
    for (uint64_t offset = 0; offset < size; offset += size / 64)
        CHECK(!memory[offset]++);
    CHECK(!munmap(memory, size));
    puts("mapped");
}

static volatile bool is_done;

static void *keep_busy(void *unused)
{
    while (!is_done)
        free(malloc(100));
    return unused;
}

/* Where the code cache and the lookup tables are. */
CASE(fixed_mappings)
{
    extern char __executable_start[];
    pthread_t thread;

    pthread_create(&thread, NULL, keep_busy, NULL);
    map_over((uint64_t)__executable_start - (4ULL << 30), 4ULL << 30, MAP_FIXED);
    map_over(1 << 30, 1 << 30, MAP_FIXED_NOREPLACE);
    CHECK(!munmap((void *)(1 << 28), 1ULL << 32));
    is_done = true;
    pthread_join(thread, NULL);
}

/* Where the rest of the translator is. */
CASE(_fixed_mapping_over_everything)
{
    map_over(0x550000000000, 0x5000000000, MAP_FIXED);
}

CASE(_allocate)
{
    struct rlimit limit;

    getrlimit(RLIMIT_AS, &limit);
    SHOW(limit.rlim_cur);
    SHOW(limit.rlim_max);
    for (size_t megabytes = 150; megabytes < 1000; megabytes *= 3) {
        void *volatile memory = malloc(megabytes << 20);
        SHOW(memory != NULL);
        free(memory);
    }
}

CASE(own_limit)
{
    CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){ 300 << 20, 400 << 20 }));
    CHECK(!setrlimit(RLIMIT_AS, &(struct rlimit){ 200 << 20, 400 << 20 }));
    case__allocate();
    exec_case("_allocate");
}

CASE(_large_heap)
{
    for (int step = 0; step < 12; step++) {
        volatile char *memory = sbrk(256 << 20);
        CHECK(memory != (void *)-1);
        memory[(256 << 20) - 1] = 1;
    }
    puts("grown");
}

/* Far more than a small cache holds. */
CASE(_much_code)
{
    enum { SIZE = 1 << 20 };
    uint8_t *code = map_pages(SIZE / PAGE + 1, PROT_READ | PROT_WRITE);
    pthread_t thread;

    for (int i = 0; i < SIZE; i += 4)
        /* NOLINTNEXTLINE(bugprone-not-null-terminated-result): machine code */
        memcpy(code + i, "\xff\xc7\x74\x00", 4); /* inc edi; jz to the next */
    /* NOLINTNEXTLINE(bugprone-not-null-terminated-result): machine code */
    memcpy(code + SIZE, "\x89\xf8\xc3", 3); /* mov eax, edi; ret */
    CHECK(!mprotect(code, SIZE + PAGE, PROT_READ | PROT_EXEC));
    pthread_create(&thread, NULL, keep_busy, NULL);
    SHOW(((int (*)(int))code)(0));
    is_done = true;
    pthread_join(thread, NULL);
}
