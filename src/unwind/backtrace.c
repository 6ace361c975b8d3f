/* Walking the caller's own stack, with the tables of the code that is loaded. */
#include "base/error.h"
#include "base/search.h"
#include "unwind/walk.h"

#include <errno.h>
#include <link.h>
#include <sys/syscall.h>

enum {
    PAGE_BITS = 12,
    RUN_BITS = 20,
    REMEMBERED_RUNS = 4096,
    /* A frame with more pages than this between it and the last one is taken to be on another stack. */
    LONGEST_REACH = 64,
};

struct loaded {
    struct rt_module module;

    struct loaded *next;
};

struct retread_backtracer {
    struct loaded *modules;
    RT_ARRAY(struct rt_walk_region) regions; /* by address */
    /* Runs of stack pages that were readable: the first page's number, then RUN_BITS of length. */
    _Atomic uint64_t runs[REMEMBERED_RUNS];
    struct rt_walk_cache cache;
};

/* What is loaded from a link address to the end of its segment. */
static struct rt_sframe_section loaded_from(const struct dl_phdr_info *object, uint64_t address)
{
    for (const Elf64_Phdr *load = object->dlpi_phdr; load < object->dlpi_phdr + object->dlpi_phnum; load++) {
        uint64_t skipped = address - load->p_vaddr;
        if (load->p_type == PT_LOAD && load->p_flags & PF_R && skipped < load->p_filesz)
            return (struct rt_sframe_section){ (const uint8_t *)(object->dlpi_addr + address),
                                               load->p_filesz - skipped, address, load->p_offset + skipped };
    }
    return (struct rt_sframe_section){ 0 };
}

static void find_tables(const struct dl_phdr_info *object, struct rt_container *container)
{
    container->cfi.machine = rt_sframe_machine(RETREAD_SFRAME_X86_64);
    container->sframe = (struct rt_sframe_input){ .name = object->dlpi_name, .is_linked = true };
    for (const Elf64_Phdr *part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; part++) {
        struct rt_sframe_section section = loaded_from(object, part->p_vaddr);
        section.size = RT_MIN(section.size, part->p_filesz);
        if (part->p_type == RT_PT_GNU_SFRAME)
            container->sframe.section = section;
        uint64_t frames = part->p_type == PT_GNU_EH_FRAME ? rt_cfi_use_header(&container->cfi, &section) : 0;
        if (frames)
            container->cfi.frames = loaded_from(object, frames);
    }
}

/* A static program has no segment that points to .eh_frame. If its file cannot be read, it has no rules. */
static bool find_tables_in_program(struct rt_container *container)
{
    struct retread_section *file = NULL;
    struct rt_container opened;
    enum retread_status status =
        retread_section_open("/proc/self/exe", NULL, &file, NULL) ?: rt_container_open(&opened, file, NULL);

    retread_section_release(file);
    if (!status)
        *container = opened;
    return status != RETREAD_ERR_MEMORY;
}

/* Returns nonzero, which ends the iteration, when memory runs out. */
static int add_object(struct dl_phdr_info *object, size_t size, void *context)
{
    struct retread_backtracer *backtracer = context;
    struct loaded *loaded = calloc(1, sizeof *loaded);

    (void)size;
    if (!loaded)
        return 1;
    loaded->next = backtracer->modules;
    backtracer->modules = loaded;
    find_tables(object, &loaded->module.container);
    bool is_program = !loaded->next;
    if (is_program && !loaded->module.container.cfi.frames.size &&
        !find_tables_in_program(&loaded->module.container))
        return 1;

    for (const Elf64_Phdr *load = object->dlpi_phdr; load < object->dlpi_phdr + object->dlpi_phnum; load++)
        if (load->p_type == PT_LOAD && load->p_flags & PF_X &&
            !RT_PUSH(&backtracer->regions, (struct rt_walk_region){
                                               .start = object->dlpi_addr + load->p_vaddr,
                                               .size = load->p_filesz,

                                               .to_link = -object->dlpi_addr,
                                               .module = &loaded->module,
                                               .code = loaded_from(object, load->p_vaddr).bytes,
                                           }))
            return 1;
    return !rt_module_prepare(&loaded->module);
}

static int by_start(const void *left, const void *right)
{
    const struct rt_walk_region *a = left, *b = right;
    return RT_ORDER(a->start, b->start);
}

enum retread_status retread_backtracer_create(struct retread_backtracer **backtracer,
                                              struct retread_error *error)
{
    RT_REQUIRE(backtracer, error);
    *backtracer = calloc(1, sizeof **backtracer);
    if (!*backtracer || dl_iterate_phdr(add_object, *backtracer)) {
        retread_backtracer_destroy(RT_TAKE(*backtracer));
        return rt_fail_memory(error);
    }
    RT_SORT(&(*backtracer)->regions, by_start);

    /* Lazy binding of the few library functions that a walk calls happens now, and not in a handler. */
    uint64_t address;
    retread_backtrace(*backtracer, &address, 1, NULL);
    return RETREAD_OK;
}

void retread_backtracer_destroy(struct retread_backtracer *backtracer)
{
    if (!backtracer)
        return;
    for (struct loaded *loaded = backtracer->modules, *next; loaded; loaded = next) {
        next = loaded->next;
        rt_module_release(&loaded->module);
        free(loaded);
    }
    RT_RELEASE(&backtracer->regions);
    free(backtracer);
}

static bool enter_object(struct rt_unwind_walk *walk, uint64_t address)
{
    const struct retread_backtracer *backtracer = walk->context;
    size_t begun = RT_COUNT_UP_TO(backtracer->regions.items, backtracer->regions.count, start, address);
    const struct rt_walk_region *region = begun ? &backtracer->regions.items[begun - 1] : NULL;

    if (!region || address - region->start >= region->size)
        return rt_walk_end(walk, RETREAD_UNWIND_NOT_MAPPED, walk->pc,
                           "the address is in no library that was loaded when the backtracer was made");
    walk->region = *region;
    return true;
}

/* The kernel reads the new signal mask before it notices that the request is invalid, so nothing changes. */
static bool is_readable(uint64_t page)
{
    int saved = errno;
    bool faults =
        syscall(SYS_rt_sigprocmask, -1, page << PAGE_BITS, NULL, sizeof(uint64_t)) && errno == EFAULT;
    errno = saved;
    return page && !faults;
}

static void remember_run(struct retread_backtracer *backtracer, uint64_t page, uint64_t length)
{
    if (!(page >> (64 - RUN_BITS)) && !(length >> RUN_BITS))
        atomic_store_explicit(&backtracer->runs[page % REMEMBERED_RUNS], page << RUN_BITS | length,
                              memory_order_relaxed);
}

/* How many pages from this one on are known to be readable. 0 if it is not. */
RT_INLINE uint64_t run_from(struct retread_backtracer *backtracer, uint64_t page)
{
    uint64_t run = atomic_load_explicit(&backtracer->runs[page % REMEMBERED_RUNS], memory_order_relaxed);

    if (run >> RUN_BITS == page)
        return run % (1 << RUN_BITS);
    if (!is_readable(page))
        return 0;
    remember_run(backtracer, page, 1);
    return 1;
}

/* Sets the window to the pages from `first` on, if they are readable up to `last`; those before `end` are. */
RT_INLINE bool cover(struct rt_unwind_walk *walk, uint64_t first, uint64_t end, uint64_t last)
{
    uint64_t length = 0;
    bool has_joined = end > first;

    for (; end <= last; end += length) {
        has_joined |= length > 0;
        length = run_from(walk->context, end);
        if (!length)
            return false;
    }
    if (has_joined)
        remember_run(walk->context, first, end - first);
    walk->window =
        (struct rt_walk_window){ first << PAGE_BITS, ((end - first) << PAGE_BITS) - sizeof end + 1 };
    return true;
}

static bool widen(struct rt_unwind_walk *walk, uint64_t address)
{
    uint64_t page = address >> PAGE_BITS, last = (address + sizeof address - 1) >> PAGE_BITS;
    uint64_t first = walk->window.start >> PAGE_BITS;
    uint64_t end = (walk->window.start + walk->window.size + sizeof address - 1) >> PAGE_BITS;

    if (last < page)
        return false;
    return (first && last - end < LONGEST_REACH && cover(walk, first, end, last)) ||
           cover(walk, page, page, last);
}

#define SAVE(name, number) "mov %%" name ", 8*" #number "(%[values])\n"

__attribute__((noinline)) size_t retread_backtrace(struct retread_backtracer *backtracer, uint64_t *addresses,
                                                   size_t capacity, struct retread_unwind_end *end)
{
    struct rt_unwind_walk walk; /* not zeroed, which would take as long as several frames */
    struct retread_unwind_registers *registers = &walk.full.registers;

    if (!backtracer || !addresses) {
        if (end)
            *end = (struct retread_unwind_end){ RETREAD_UNWIND_TOO_DEEP, 0, "an argument is NULL" };
        return 0;
    }
    __asm__ volatile("lea 0(%%rip), %%rax\n" SAVE("rax", 16) SAVE("rbx", 3) SAVE("rbp", 6) SAVE("rsp", 7)
                         SAVE("r12", 12) SAVE("r13", 13) SAVE("r14", 14) SAVE("r15", 15)
                     : "=m"(registers->values)
                     : [values] "D"(registers->values)
                     : "rax");
    registers->known = 1 << 16 | 1 << 3 | 1 << 6 | 1 << 7 | 0xf << 12;
    walk.enter = enter_object;
    walk.widen = widen;
    walk.context = backtracer;
    walk.cache = &backtracer->cache;
    walk.keys = (struct rt_walk_keys){ 0, UINT64_MAX - RT_WALK_FIRST_KEY, RT_WALK_FIRST_KEY };
    walk.window = (struct rt_walk_window){ 0 };
    rt_walk_start(&walk);
    uint64_t page = walk.sp >> PAGE_BITS;
    cover(&walk, page, page, page);

    size_t count = rt_walk_run(&walk, addresses, capacity);
    if (end) {
        uint64_t last = walk.pc, beyond;
        if (count == capacity && rt_walk_run(&walk, &beyond, 1))
            rt_walk_end(&walk, RETREAD_UNWIND_TOO_DEEP, last, NULL);
        *end = walk.end;
    }
    return count;
}
