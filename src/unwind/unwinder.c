/* Walking copies of stacks, with the code of an image. */
#include "base/arena.h"
#include "base/error.h"
#include "image/binary.h"
#include "unwind/walk.h"

#include <retread/sample.h>

#include <asm/perf_regs.h>

/* Frames that take no room on the stack, beyond one for each word of it. */
enum { EXTRA_FRAMES = 16 };

enum { NULL_PAGE_END = 4096, RECENT_REGIONS = 8, FRAMES_AT_ONCE = 32 };

struct file {
    struct rt_module module;
    uint64_t first_key;
    const char *failure; /* why it cannot be used */
    bool tried_debug_file;
};

struct entered {
    uint64_t view;
    struct rt_walk_region region;
    struct rt_walk_keys keys;
    const struct retread_mapping *mapping;
};

struct retread_unwinder {
    const struct retread_image *image;
    uint64_t view, next_key;
    struct rt_map files; /* by binary */
    struct rt_arena arena;
    bool out_of_memory;
    struct entered recent[RECENT_REGIONS]; /* a ring */
    size_t entered_count;
    RT_ARRAY(struct retread_unwind_frame) frames;
    struct rt_walk_cache cache;
};

static const uint8_t perf_numbers[RETREAD_UNWIND_REGISTERS] = {
    PERF_REG_X86_AX,  PERF_REG_X86_DX,  PERF_REG_X86_CX,  PERF_REG_X86_BX,  PERF_REG_X86_SI,
    PERF_REG_X86_DI,  PERF_REG_X86_BP,  PERF_REG_X86_SP,  PERF_REG_X86_R8,  PERF_REG_X86_R9,
    PERF_REG_X86_R10, PERF_REG_X86_R11, PERF_REG_X86_R12, PERF_REG_X86_R13, PERF_REG_X86_R14,
    PERF_REG_X86_R15, PERF_REG_X86_IP,
};

struct retread_unwind_registers retread_unwind_registers_of_perf(uint64_t mask, const void *values)
{
    struct retread_unwind_registers registers = { 0 };

    for (unsigned reg = 0; values && reg < RETREAD_UNWIND_REGISTERS; reg++) {
        uint64_t bit = 1ULL << perf_numbers[reg];
        if (mask & bit) {
            size_t place = __builtin_popcountll(mask & (bit - 1));
            registers.values[reg] =
                rt_load((const char *)values + place * sizeof(uint64_t), sizeof(uint64_t));
            registers.known |= 1U << reg;
        }
    }
    return registers;
}

enum retread_status retread_unwinder_create(const struct retread_image *image,
                                            struct retread_unwinder **unwinder, struct retread_error *error)
{
    RT_REQUIRE(image && unwinder, error);
    *unwinder = calloc(1, sizeof **unwinder);
    if (!*unwinder)
        return rt_fail_memory(error);
    (*unwinder)->image = image;
    (*unwinder)->next_key = RT_WALK_FIRST_KEY;
    return RETREAD_OK;
}

void retread_unwinder_destroy(struct retread_unwinder *unwinder)
{
    const struct rt_map_entry *entry;

    if (!unwinder)
        return;
    for (size_t cursor = 0; (entry = rt_map_next(&unwinder->files, &cursor));)
        if (entry->value)
            rt_module_release(&((struct file *)entry->value)->module);
    rt_map_release(&unwinder->files);
    rt_arena_release(&unwinder->arena);
    RT_RELEASE(&unwinder->frames);
    free(unwinder);
}

static enum retread_status load_file(struct retread_unwinder *unwinder, struct retread_binary *binary,
                                     struct file *file, struct retread_error *error)
{
    struct rt_container *container = &file->module.container;
    struct retread_section *section;

    RT_TRY(retread_binary_section(binary, &section, error));
    RT_TRY(rt_container_open(container, section, error));
    if (container->cfi.machine->id != RETREAD_SFRAME_X86_64)
        return rt_fail(error, RETREAD_ERR_UNSUPPORTED, "%s: only x86-64 code can be unwound",
                       retread_binary_path(binary));
    file->first_key = unwinder->next_key;
    unwinder->next_key += container->elf.size;
    return rt_module_prepare(&file->module) ? RETREAD_OK : rt_fail_memory(error);
}

/* NULL when memory runs out. */
static struct file *file_of(struct retread_unwinder *unwinder, struct retread_binary *binary)
{
    uint64_t *known = rt_map_insert(&unwinder->files, (uintptr_t)binary);
    struct retread_error error;

    if (!known || *known)
        return known ? (struct file *)*known : NULL;
    struct file *file = rt_arena_alloc(&unwinder->arena, sizeof *file);
    if (!file)
        return NULL;
    enum retread_status status = load_file(unwinder, binary, file, &error);
    if (status && status != RETREAD_ERR_MEMORY)
        file->failure = rt_arena_text(&unwinder->arena, error.message, strlen(error.message));
    if (status && !file->failure) {
        rt_module_release(&file->module);
        return NULL;
    }
    *known = (uintptr_t)file;
    return file;
}

static const struct entered *find_recent(const struct retread_unwinder *unwinder, uint64_t address)
{
    for (const struct entered *known = unwinder->recent; known < unwinder->recent + RECENT_REGIONS; known++)
        if (address - known->region.start < known->region.size && known->view == unwinder->view)
            return known;
    return NULL;
}

/* The region is what a mapping and a segment of its file have in common. Keys go by file offset. */
static bool enter_mapping(struct rt_unwind_walk *walk, uint64_t address)
{
    struct retread_unwinder *unwinder = walk->context;
    const struct entered *known = find_recent(unwinder, address);

    if (known) {
        walk->region = known->region;
        walk->keys = known->keys;
        return true;
    }
    const struct retread_mapping *mapping = retread_image_find(unwinder->image, unwinder->view, address);
    if (!mapping)
        return rt_walk_end(walk, RETREAD_UNWIND_NOT_MAPPED, walk->pc, NULL);
    const struct file *file = file_of(unwinder, mapping->binary);
    unwinder->out_of_memory |= !file;
    if (!file || file->failure)
        return rt_walk_end(walk, RETREAD_UNWIND_NO_FILE, walk->pc, file ? file->failure : NULL);

    const struct rt_elf *elf = &file->module.container.elf;
    uint64_t offset = address - mapping->start + mapping->offset;
    const struct rt_segment *segment = rt_elf_segment_at_offset(elf, offset);
    if (!segment)
        return rt_walk_end(walk, RETREAD_UNWIND_NO_RULE, walk->pc, NULL);

    uint64_t within = offset - segment->offset, before = RT_MIN(within, address - mapping->start);
    walk->region = (struct rt_walk_region){
        .start = address - before,
        .size = before + RT_MIN(segment->size - within, mapping->end - address),

        .to_link = segment->address + within - address,
        .module = &file->module,
        .code = elf->bytes + (offset - before),
    };
    walk->keys =
        (struct rt_walk_keys){ walk->region.start, walk->region.size, file->first_key + offset - address };
    unwinder->recent[unwinder->entered_count++ % RECENT_REGIONS] =
        (struct entered){ unwinder->view, walk->region, walk->keys, mapping };
    return true;
}

static void begin_stack(struct retread_unwinder *unwinder, uint64_t view)
{
    unwinder->view = view;
    unwinder->frames.count = 0;
    unwinder->out_of_memory = false;
}

static const struct retread_mapping *mapping_at(const struct retread_unwinder *unwinder, uint64_t address)
{
    const struct entered *known = find_recent(unwinder, address);
    return known ? known->mapping : retread_image_find(unwinder->image, unwinder->view, address);
}

RT_INLINE void add_frame(struct retread_unwinder *unwinder, struct retread_unwind_frame frame)
{
    size_t count = unwinder->frames.count;
    uint64_t address = frame.address - frame.is_return;

    frame.mapping = count ? unwinder->frames.items[count - 1].mapping : NULL;
    if (!frame.mapping || address < frame.mapping->start || address >= frame.mapping->end)
        frame.mapping = mapping_at(unwinder, address);
    unwinder->out_of_memory |= !RT_PUSH(&unwinder->frames, frame);
}

/* Each load depends on the one before, and a copy is cold. Its frames are likely to lie where the last ones
 * did. */
static void prefetch_frames(const struct retread_unwinder *unwinder, uint64_t sp, const void *copy,
                            size_t size)
{
    RT_EACH (frame, &unwinder->frames) {
        uint64_t offset = frame->stack_pointer - sizeof sp - sp;
        if (offset < size)
            __builtin_prefetch((const char *)copy + offset);
    }
}

static enum retread_status finish_stack(const struct retread_unwinder *unwinder,
                                        struct retread_unwind_end end, struct retread_unwind_stack *stack,
                                        struct retread_error *error)
{
    *stack = (struct retread_unwind_stack){ unwinder->frames.items, unwinder->frames.count, end };
    return unwinder->out_of_memory ? rt_fail_memory(error) : RETREAD_OK;
}

/* A call through a null pointer has pushed its return address, and done nothing more. */
static void leave_null_call(struct retread_unwinder *unwinder, struct rt_unwind_walk *walk, const void *copy)
{
    uint64_t *values = walk->full.registers.values;

    add_frame(unwinder, (struct retread_unwind_frame){ walk->pc, walk->sp });
    values[RETREAD_UNWIND_RIP] = rt_load(copy, sizeof *values);
    values[RETREAD_UNWIND_RSP] += sizeof *values;
    rt_walk_start(walk);
    walk->is_return = walk->full.is_return = true;
}

static void add_plain_callers(struct retread_unwinder *unwinder, struct rt_unwind_walk *walk, size_t most)
{
    uint64_t addresses[FRAMES_AT_ONCE], stack_pointers[FRAMES_AT_ONCE];
    size_t count = rt_walk_run_quickly(walk, addresses, stack_pointers, RT_MIN(most, FRAMES_AT_ONCE));

    for (size_t i = 0; i < count; i++)
        add_frame(unwinder,
                  (struct retread_unwind_frame){ addresses[i], stack_pointers[i], .is_return = true });
}

static struct retread_unwind_end try_walk(struct retread_unwinder *unwinder,
                                          const struct retread_unwind_registers *registers, const void *copy,
                                          size_t size)
{
    uint64_t sp = registers->values[RETREAD_UNWIND_RSP], caller;
    struct rt_unwind_walk walk = {
        .enter = enter_mapping,
        .context = unwinder,
        .cache = &unwinder->cache,
        .window = { sp, size >= sizeof sp ? size - sizeof sp + 1 : 0, (uintptr_t)copy - sp },
        .full.registers = *registers,
    };

    size_t deepest = size / sizeof sp + EXTRA_FRAMES;

    rt_walk_start(&walk);
    if (walk.pc < NULL_PAGE_END && size >= sizeof sp &&
        !retread_image_find(unwinder->image, unwinder->view, walk.pc))
        leave_null_call(unwinder, &walk, copy);
    do {
        add_frame(unwinder, (struct retread_unwind_frame){ walk.pc, walk.sp, .is_return = walk.is_return });
        add_plain_callers(unwinder, &walk, deepest - walk.depth);
        if (walk.depth == deepest)
            return (struct retread_unwind_end){ RETREAD_UNWIND_TOO_DEEP, walk.pc,
                                                "the frames go round in a loop" };
    } while (rt_walk_run(&walk, &caller, 1));
    return walk.end;
}

/* Few debug files have a .debug_frame, so one is looked for only once a frame has lacked its rule. */
static bool add_rules_of_debug_file(struct retread_unwinder *unwinder, const struct retread_mapping *mapping)
{
    struct file *file = mapping ? file_of(unwinder, mapping->binary) : NULL;
    const struct rt_elf *debug;

    if (!file || file->failure || file->tried_debug_file || file->module.container.debug_cfi.frames.size)
        return false;
    file->tried_debug_file = true;
    enum retread_status status = rt_binary_debug_elf(mapping->binary, &debug, NULL);
    if (status == RETREAD_OK && !rt_container_read_debug_frame(&file->module.container, debug))
        status = RETREAD_ERR_MEMORY;
    unwinder->out_of_memory |= status == RETREAD_ERR_MEMORY;
    return status == RETREAD_OK && file->module.container.debug_cfi.frames.size;
}

static struct retread_unwind_end add_walk(struct retread_unwinder *unwinder,
                                          const struct retread_unwind_registers *registers, const void *copy,
                                          size_t size)
{
    for (size_t first = unwinder->frames.count;; unwinder->frames.count = first) {
        struct retread_unwind_end end = try_walk(unwinder, registers, copy, size);
        if (end.reason != RETREAD_UNWIND_NO_RULE || unwinder->out_of_memory ||
            !add_rules_of_debug_file(unwinder, unwinder->frames.items[unwinder->frames.count - 1].mapping))
            return end;
    }
}

static bool can_start(const struct retread_unwind_registers *registers)
{
    return registers->known >> RETREAD_UNWIND_RIP & registers->known >> RETREAD_UNWIND_RSP & 1;
}

enum retread_status retread_unwind(struct retread_unwinder *unwinder, uint64_t view,
                                   const struct retread_unwind_registers *registers, const void *copy,
                                   size_t size, struct retread_unwind_stack *stack,
                                   struct retread_error *error)
{
    RT_REQUIRE(unwinder && registers && can_start(registers) && (copy || !size) && stack, error);
    prefetch_frames(unwinder, registers->values[RETREAD_UNWIND_RSP], copy, size);
    begin_stack(unwinder, view);
    return finish_stack(unwinder, add_walk(unwinder, registers, copy, size), stack, error);
}

static void add_chain(struct retread_unwinder *unwinder, struct retread_sample_chain chain, bool in_kernel,
                      bool has_returns)
{
    for (size_t i = 0; i < chain.count; i++)
        add_frame(unwinder,
                  (struct retread_unwind_frame){ chain.addresses[i], .is_return = i > 0 && has_returns,
                                                 .in_kernel = in_kernel });
}

enum retread_status retread_unwind_sample(struct retread_unwinder *unwinder,
                                          const struct retread_sample *sample,
                                          struct retread_unwind_stack *stack, struct retread_error *error)
{
    RT_REQUIRE(unwinder && sample && stack, error);
    struct retread_unwind_registers registers = { 0 };
    struct retread_sample_chain only_ip = { &sample->ip, 1 };
    bool in_kernel = sample->flags & RETREAD_SAMPLE_IN_KERNEL;

    for (unsigned reg = 0; reg < RETREAD_UNWIND_REGISTERS; reg++) {
        registers.values[reg] = sample->registers[perf_numbers[reg]];
        registers.known |= (sample->known_registers >> perf_numbers[reg] & 1) << reg;
    }
    prefetch_frames(unwinder, registers.values[RETREAD_UNWIND_RSP], sample->stack, sample->stack_size);
    begin_stack(unwinder, retread_image_view(unwinder->image, sample->pid, sample->time).id);
    add_chain(unwinder, in_kernel && !sample->kernel_chain.count ? only_ip : sample->kernel_chain, true,
              true);
    if (can_start(&registers) && (sample->stack_size || !sample->user_chain.count))
        return finish_stack(unwinder, add_walk(unwinder, &registers, sample->stack, sample->stack_size),
                            stack, error);

    add_chain(unwinder, !in_kernel && !sample->user_chain.count ? only_ip : sample->user_chain, false,
              !(sample->flags & RETREAD_SAMPLE_CALL_SITES));
    struct retread_unwind_end end = { RETREAD_UNWIND_NO_COPY, RETREAD_NO_POSITION,
                                      "the sample has no copy of the stack" };
    return finish_stack(unwinder, end, stack, error);
}
