/* Code that changes while the program runs. */
#include "cases.h"

#include <dlfcn.h>
#include <sys/shm.h>

typedef int function(void);

/* The number of branches depends on the value, so that a decoder with the wrong bytes goes astray. */
static void write_function(uint8_t *code, int value)
{
    for (int i = 0; i < value % 4; i++)
        code = mempcpy(code, "\x74\x00", 2); /* jz to the next */
    *code++ = 0xb8;
    code = mempcpy(code, &value, 4);
    *code = 0xc3;
}

static void check_function(const uint8_t *code, int value)
{
    for (int i = 0; i < 3; i++)
        CHECK(((function *)code)() == value);
}

CASE(dlclose)
{
    for (int round = 0; round < 4; round++) {
        void *library = dlopen(getenv(round % 2 ? "SECOND_LIBRARY" : "FIRST_LIBRARY"), RTLD_NOW);
        CHECK(library);
        SHOW(((function *)dlsym(library, "answer"))());
        dlclose(library);
    }
}

CASE(mprotect_and_write)
{
    uint8_t *code = map_pages(1, PROT_NONE);

    for (int value = 0; value < 50; value++) {
        CHECK(!mprotect(code, PAGE, PROT_READ | PROT_WRITE | (value > 25 ? PROT_EXEC : 0)));
        write_function(code, value);
        CHECK(!mprotect(code, PAGE, PROT_READ | PROT_EXEC));
        check_function(code, value);
    }
}

CASE(writable_and_executable)
{
    uint8_t *code = map_pages(2, PROT_READ | PROT_WRITE | PROT_EXEC) + PAGE - 4; /* across two pages */

    for (int value = 0; value < 200; value++) {
        write_function(code, value % 7);
        check_function(code, value % 7);
    }
}

CASE(next_instruction_is_rewritten)
{
    /* inc byte [rip + 1]; mov eax, 0; ret */
    uint8_t *code =
        memcpy(map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC), "\xfe\x05\x01\0\0\0\xb8\0\0\0\0\xc3", 12);

    for (int round = 0; round < 5; round++)
        SHOW(((function *)code)());
}

static uint8_t *patched_caller;

static void patch_caller(void)
{
    patched_caller[5]++;
}

CASE(caller_is_rewritten)
{
    /* push rax; call rdi; pop rax; mov eax, 0; ret */
    patched_caller =
        memcpy(map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC), "\x50\xff\xd7\x58\xb8\0\0\0\0\xc3", 10);
    for (int round = 0; round < 5; round++)
        SHOW(((int (*)(void (*)(void)))patched_caller)(patch_caller));
}

CASE(second_mapping)
{
    int fd = memfd_create("code", 0);
    CHECK(!ftruncate(fd, PAGE));
    uint8_t *written = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), bytes[16];
    uint8_t *code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);

    for (int value = 0; value < 20; value++) {
        write_function(value % 2 ? written : bytes, value);
        CHECK(value % 2 || pwrite(fd, bytes, sizeof bytes, 0) == sizeof bytes);
        check_function(code, value);
    }
}

CASE(system_v_segment)
{
    for (int value = 0; value < 4; value++) {
        int id = shmget(IPC_PRIVATE, PAGE, 0700);
        uint8_t *code = shmat(id, NULL, SHM_EXEC);
        shmctl(id, IPC_RMID, NULL);
        write_function(code, value);
        check_function(code, value);
        CHECK(!shmdt(code));
    }
}

CASE(mremap_and_mmap_over_code)
{
    uint8_t *code = map_pages(1, PROT_NONE);

    for (int value = 0; value < 20; value++) {
        uint8_t *next = value % 2
                            ? map_pages(1, PROT_READ | PROT_WRITE)
                            : mmap(code, PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        write_function(next, value);
        CHECK(!mprotect(next, PAGE, PROT_READ | PROT_EXEC));
        CHECK(next == code || mremap(next, PAGE, PAGE, MREMAP_MAYMOVE | MREMAP_FIXED, code) == code);
        check_function(code, value);
    }
}

__asm__(".text; .balign 4096; own_function: mov $100, %eax; ret; .balign 4096");
extern uint8_t own_function[];

CASE(own_text_is_patched)
{
    check_function(own_function, 100);
    for (int value = 0; value < 5; value++) {
        CHECK(!mprotect(own_function, PAGE, PROT_READ | PROT_WRITE));
        write_function(own_function, value);
        CHECK(!mprotect(own_function, PAGE, PROT_READ | PROT_EXEC));
        check_function(own_function, value);
    }
    CHECK(!madvise(own_function, PAGE, MADV_DONTNEED));
    check_function(own_function, 100);
}

/* As hot-patching libraries do, since it needs no change of protection. */
CASE(text_is_written_through_proc)
{
    int fd = open("/proc/self/mem", O_RDWR);
    uint8_t bytes[16];

    check_function(own_function, 100);
    for (int value = 0; value < 6; value++) {
        write_function(bytes, value);
        if (value % 2)
            CHECK(pwrite(fd, bytes, sizeof bytes, (off_t)own_function) == sizeof bytes);
        else
            CHECK(lseek(fd, (off_t)own_function, SEEK_SET) > 0 &&
                  write(fd, bytes, sizeof bytes) == sizeof bytes);
        check_function(own_function, value);
    }
}

static void *run_until_patched(void *code)
{
    return (void *)(long)((function *)code)();
}

CASE(another_thread_is_in_the_code)
{
    /* 1: mov eax, 0; test eax, eax; jz 1b; ret */
    uint8_t *code =
        memcpy(map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC), "\xb8\0\0\0\0\x85\xc0\x74\xf7\xc3", 10);
    pthread_t thread;
    void *result;

    pthread_create(&thread, NULL, run_until_patched, code);
    usleep(3000);
    code[1] = 42;
    pthread_join(thread, &result);
    SHOW(result);
}

static volatile bool is_done;

static void *run_while_patched(void *code)
{
    while (!is_done)
        CHECK(((function *)code)() < 4);
    return NULL;
}

/* As the JVM redirects a call. The recording must say, for each thread, which version it ran. */
CASE(call_is_redirected_under_other_threads)
{
    /* push rax; 2 NOPs; call ...; pop rcx; ret */
    uint8_t *code =
        memcpy(map_pages(1, PROT_READ | PROT_WRITE | PROT_EXEC), "\x50\x90\x90\xe8\x38\0\0\0\x59\xc3", 10);
    pthread_t threads[3];

    for (int value = 0; value < 4; value++)
        write_function(code + 64 + 32 * value, value);
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, run_while_patched, code);
    for (int round = 0; round < 200; round++) {
        __atomic_store_n((int32_t *)(code + 4), 56 + 32 * (round % 4), __ATOMIC_RELAXED);
        usleep(50);
    }
    is_done = true;
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}
