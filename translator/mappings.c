#include "mappings.h"

#include "cache.h"
#include "hooks.h"
#include "leave.h"
#include "syscalls.h"
#include "trace.h"

#include <fcntl.h>
#include <sys/shm.h>

/* Without RT_CODE_MAPPED, only CODE_WAS_WRITABLE is known of it. */
struct range {
    uint64_t start, end;
    unsigned flags;
};

/* The kernel allows about this many mappings. */
enum { MOST_RANGES = 1 << 16 };

/* Sorted, and without overlaps. */
static struct range ranges[MOST_RANGES];
static unsigned range_count;

/* The first range that ends after the address. */
static unsigned first_range(uint64_t address)
{
    unsigned low = 0, high = range_count;

    while (low < high) {
        unsigned middle = (low + high) / 2;
        if (ranges[middle].end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Replaces those from `first` up to `last` by `count` others. */
static void splice_ranges(unsigned first, unsigned last, const struct range *others, unsigned count)
{
    unsigned tail = range_count - last, to = first + count;

    for (unsigned i = 0; i < tail && to < last; i++)
        ranges[to + i] = ranges[last + i];
    for (unsigned i = tail; i > 0 && to > last; i--)
        ranges[to + i - 1] = ranges[last + i - 1];
    for (unsigned i = 0; i < count; i++)
        ranges[first + i] = others[i];
    range_count = to + tail;
}

/* No flags removes it. */
static void set_range(struct thread *thread, uint64_t start, uint64_t end, unsigned flags)
{
    unsigned first = first_range(start - !!start), last = first, count = 0;
    struct range pieces[3], middle = { start, end, flags };

    if (range_count + 2 > MOST_RANGES) {
        request_leave(thread, RT_NATIVE_MEMORY);
        return;
    }
    while (last < range_count && ranges[last].start <= end)
        last++;
    if (first < last && ranges[first].start < start) {
        if (ranges[first].flags == flags)
            middle.start = ranges[first].start;
        else
            pieces[count++] = (struct range){ ranges[first].start, start, ranges[first].flags };
    }
    bool has_after = first < last && ranges[last - 1].end > end;
    if (has_after && ranges[last - 1].flags == flags)
        middle.end = ranges[last - 1].end;
    if (flags)
        pieces[count++] = middle;
    if (has_after && ranges[last - 1].flags != flags)
        pieces[count++] = (struct range){ end, ranges[last - 1].end, ranges[last - 1].flags };
    splice_ranges(first, last, pieces, count);
}

unsigned mapping_flags(struct thread *thread, uint64_t address)
{
    unsigned index = first_range(address);
    struct range known = { index ? ranges[index - 1].end : 0,
                           index < range_count ? ranges[index].start : UINT64_MAX };

    if (index < range_count && ranges[index].start <= address)
        known = ranges[index];
    if (known.flags & RT_CODE_EXECUTABLE || !has_recorder(thread))
        return known.flags;

    struct rt_question *question = &thread->slot->question;
    question->address = address;
    if (!ask_recorder(thread, RT_ASK_MAPPING))
        return 0;
    if (question->code_flags & RT_CODE_UNKNOWN) /* whatever can be read is taken for code that may change */
        return RT_CODE_UNKNOWN | RT_CODE_EXECUTABLE | RT_CODE_SHARED;
    if (!(question->code_flags & RT_CODE_EXECUTABLE))
        return 0;

    uint64_t start = RT_MAX(known.start, question->start), end = RT_MIN(known.end, question->end);
    unsigned flags = known.flags | question->code_flags;
    set_range(thread, start, end, flags);
    for (uint32_t i = 0; i < RT_MIN(question->hook_count, RT_HOOKS_PER_MAPPING); i++)
        if (question->hooks[i].address >= start && question->hooks[i].address < end)
            add_hook(question->hooks[i]);
    return flags;
}

static bool has_ranges(uint64_t start, uint64_t end)
{
    unsigned index = first_range(start);
    return index < range_count && ranges[index].start < end;
}

/* Something else is there now, or nothing. */
static void forget(struct thread *thread, uint64_t start, uint64_t size, unsigned flags)
{
    uint64_t end = page_end(start + size);

    lock_space(thread);
    if (has_ranges(start, end)) {
        cache_forget(start, end);
        remove_hooks(start, end);
    }
    if (flags || has_ranges(start, end))
        set_range(thread, start, end, flags);
    unlock_space();
}

/*
 * A runtime that keeps its code either writable or executable changes the protection very often. So what the
 * recorder has said of anonymous memory is kept, and it is asked again only for the rest.
 */
static void change_protection(struct thread *thread, uint64_t start, uint64_t size, uint64_t protection)
{
    const unsigned kept = RT_CODE_MAPPED | RT_CODE_NO_FILE | RT_CODE_SHARED;
    uint64_t end = page_end(start + size);
    unsigned added = CODE_WAS_WRITABLE | (protection & PROT_EXEC ? RT_CODE_EXECUTABLE : 0) |
                     (protection & PROT_WRITE ? RT_CODE_WRITABLE : 0);

    lock_space(thread);
    for (uint64_t next; start < end; start = next) {
        unsigned index = first_range(start);
        bool is_known = index < range_count && ranges[index].start <= start;
        unsigned old = is_known ? ranges[index].flags : 0;

        next = index == range_count ? end : RT_MIN(end, is_known ? ranges[index].end : ranges[index].start);
        /* Code that is compared before it runs stays right for as long as it may run. */
        bool stays_compared = old & RT_CODE_WRITABLE && old & RT_CODE_NO_FILE && protection & PROT_EXEC;
        if (old & RT_CODE_EXECUTABLE && !stays_compared)
            cache_forget(start, next);
        if (old & RT_CODE_NO_FILE)
            set_range(thread, start, next, (old & kept) | added | (stays_compared ? RT_CODE_WRITABLE : 0));
        else if (old || protection & PROT_EXEC)
            set_range(thread, start, next, CODE_WAS_WRITABLE);
    }
    unlock_space();
}

static bool overlaps_fixed_memory(uint64_t start, uint64_t end)
{
    uint64_t area = (uint64_t)space.area;
    return (start < space.own_end && end > space.own_start) ||
           (start < area + space.boot.area_size && end > area);
}

/* The program takes these addresses to be free. The cache can move, but the rest of the translator cannot. */
static bool vacate(struct thread *thread, uint64_t start, uint64_t size)
{
    uint64_t end = start + size;

    if (end < start || start % PAGE)
        return true; /* the kernel refuses it */
    lock_space(thread);
    bool is_free =
        !overlaps_fixed_memory(start, end) && (!cache_overlaps(start, end) || cache_replace(start, end));
    unlock_space();
    if (!is_free)
        request_leave(thread, RT_NATIVE_MEMORY);
    return is_free;
}

static uint64_t segment_size(uint64_t id)
{
    struct shmid_ds segment = { 0 };
    SYSTEM(SYS_shmctl, id, IPC_STAT, &segment);
    return segment.shm_segsz;
}

static bool make_way(struct thread *thread, long number, const uint64_t arguments[6])
{
    uint64_t heap_end;

    switch (number) {
    case SYS_mmap:
        return !(arguments[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE)) ||
               vacate(thread, arguments[0], arguments[1]);
    case SYS_mremap: return !(arguments[3] & MREMAP_FIXED) || vacate(thread, arguments[4], arguments[2]);
    case SYS_shmat:
        return !arguments[1] || vacate(thread, page_start(arguments[1]), segment_size(arguments[0]));
    case SYS_brk:
        heap_end = page_start(SYSTEM(SYS_brk, 0));
        /* A wild request fails anyway, and must not drive the translator out. */
        return arguments[0] <= heap_end || arguments[0] - heap_end > 1ULL << 38 ||
               vacate(thread, heap_end, arguments[0] - heap_end + 2ULL * PAGE);
    case SYS_shmdt: return true;
    default: return vacate(thread, arguments[0], arguments[1]);
    }
}

static uint64_t known_size_at(struct thread *thread, uint64_t address)
{
    lock_space(thread);
    unsigned index = first_range(address);
    uint64_t size = index < range_count && ranges[index].start <= address ? ranges[index].end - address : 0;
    unlock_space();
    return size;
}

static void forget_contents(struct thread *thread, uint64_t start, uint64_t size)
{
    lock_space(thread);
    if (has_ranges(start, start + size))
        cache_forget(start, page_end(start + size));
    unlock_space();
}

long memory_syscall(struct thread *thread, long number, uint64_t arguments[6])
{
    if (!make_way(thread, number, arguments))
        return SYSCALL_REPEAT;

    uint64_t heap_end = number == SYS_brk ? SYSTEM(SYS_brk, 0) : 0;
    long result = program_syscall(number, arguments);
    if (failed(result)) {
        /* It may have changed the mappings before a hole. */
        if ((number == SYS_mprotect || number == SYS_pkey_mprotect) && result == -ENOMEM &&
            arguments[0] + arguments[1] > arguments[0])
            forget(thread, arguments[0], arguments[1], arguments[2] & PROT_EXEC ? CODE_WAS_WRITABLE : 0);
        return result;
    }
    switch (number) {
    case SYS_mmap: forget(thread, result, arguments[1], 0); break;
    case SYS_munmap: forget(thread, arguments[0], arguments[1], 0); break;
    case SYS_mremap:
        forget(thread, arguments[0], arguments[1], 0);
        forget(thread, result, arguments[2], arguments[3] & MREMAP_FIXED ? CODE_WAS_WRITABLE : 0);
        break;
    case SYS_shmat: forget(thread, result, segment_size(arguments[0]), 0); break;
    case SYS_shmdt: forget(thread, arguments[0], known_size_at(thread, arguments[0]), 0); break;
    case SYS_brk:
        if ((uint64_t)result < heap_end)
            forget(thread, page_end(result), page_end(heap_end) - page_end(result), 0);
        break;
    case SYS_madvise:
        if (arguments[2] == MADV_DONTNEED || arguments[2] == MADV_FREE)
            forget_contents(thread, arguments[0], arguments[1]);
        break;
    default: change_protection(thread, arguments[0], arguments[1], arguments[2]); break;
    }
    return result;
}

/* One bit for each descriptor, by its low bits. A wrong one only makes some code be translated again. */
static uint64_t memory_files;

void note_opened_file(long fd, uint64_t path, uint64_t flags)
{
    static const char ending[] = "/mem";

    if (failed(fd) || (flags & O_ACCMODE) == O_RDONLY)
        return;
    /* The kernel has just read the path, but another thread could unmap it. */
    char last[sizeof ending] = { 0 };
    do {
        for (size_t i = 1; i < sizeof last; i++)
            last[i - 1] = last[i];
    } while (copy_checked(&last[sizeof last - 1], (const void *)path++, 1) && last[sizeof last - 1]);
    if (!memcmp(last, ending, sizeof ending))
        __atomic_or_fetch(&memory_files, 1ULL << fd % 64, __ATOMIC_RELAXED);
}

bool is_memory_file(uint64_t fd)
{
    return LOAD(memory_files) >> fd % 64 & 1;
}

void note_memory_written(struct thread *thread, uint64_t start, uint64_t size)
{
    uint64_t end = page_end(start + size);

    lock_space(thread);
    for (start = page_start(start); start < end; start += PAGE) {
        unsigned index = first_range(start);
        bool is_known = index < range_count && ranges[index].start <= start;
        cache_forget(start, start + PAGE);
        set_range(thread, start, start + PAGE, (is_known ? ranges[index].flags : 0) | CODE_WAS_WRITABLE);
    }
    unlock_space();
}
