#include "ptxed_processes.h"

#include "base/arena.h"
#include "sideband.h"

#include <elf.h>
#include <limits.h>
#include <stdio.h>

/* A program in a process: exec makes a new one. */
struct process {
    uint32_t pid;
    bool knows_abi;
    enum abi abi;
    struct code_space space;
};

struct code_space initial_space, kernel_space;

static struct rt_arena arena;
static struct rt_map processes;
static struct process *running, *coming;
static bool in_user_code;

static struct process *start_process(uint32_t pid, struct process *parent)
{
    struct process *process = rt_arena_alloc(&arena, sizeof *process);
    uint64_t *entry = rt_map_insert(&processes, pid);

    tool_need_memory(process && entry);
    if (parent)
        *process = *parent;
    process->pid = pid;
    process->space = code_copy(parent ? &parent->space : &kernel_space);
    *entry = (uintptr_t)process;
    return process;
}

static struct process *process_of(uint32_t pid)
{
    const uint64_t *entry = rt_map_find(&processes, pid);
    return entry ? (struct process *)*entry : start_process(pid, NULL);
}

static void switch_to(const struct sideband_stream *stream, uint32_t pid)
{
    if (stream->primary)
        coming = process_of(pid);
}

static void learn_abi(struct process *process, const struct tool_file *file)
{
    if (process->knows_abi || file->size < sizeof(Elf32_Ehdr) || memcmp(file->bytes, ELFMAG, SELFMAG) != 0)
        return;
    bool is_i386 = rt_load(file->bytes + offsetof(Elf32_Ehdr, e_machine), sizeof(Elf32_Half)) == EM_386;
    process->abi = file->bytes[EI_CLASS] == ELFCLASS64 ? ABI_X64 : is_i386 ? ABI_IA32 : ABI_X32;
    process->knows_abi = true;
}

static void map_file(const struct sideband_stream *stream, const char *root, const char *name)
{
    const uint64_t *fields = stream->record.fields;
    struct process *process = process_of(fields[TASK_PID]);
    struct tool_file file;
    char path[PATH_MAX];

    if (snprintf(path, sizeof path, "%s%s%s", root, *root && *name != '/' ? "/" : "", name) >= PATH_MAX ||
        tool_open(path, &file, NULL)) {
        sideband_error(stream, COMPAT_BAD_FILE);
        return;
    }
    learn_abi(process, &file);
    if (tool_narrow(&file, fields[MMAP_OFFSET], fields[MMAP_LENGTH]))
        code_map(&process->space, &file, fields[MMAP_ADDRESS]);
    else if (fields[MMAP_LENGTH])
        sideband_error(stream, COMPAT_BAD_IMAGE);
}

static bool names_no_file(const char *name)
{
    static const char deleted[] = " (deleted)";
    size_t length = strlen(name);

    return name[0] == '[' || !strcmp(name, "//anon") ||
           (length >= strlen(deleted) && !strcmp(name + length - strlen(deleted), deleted));
}

static void apply_mapping(const struct sideband_stream *stream)
{
    const struct sideband_record *record = &stream->record;

    if ((record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL)
        return; /* the kernel patches its files as it loads them: its code comes from kcore */
    if (!strcmp(record->text, "[vdso]")) {
        const char *vdso = stream->config.vdso[process_of(record->fields[TASK_PID])->abi];
        if (vdso)
            map_file(stream, "", vdso);
        else
            sideband_error(stream, COMPAT_BAD_CONFIG);
    } else if (names_no_file(record->text)) {
        sideband_warn(stream, "image section lost");
    } else {
        map_file(stream, stream->config.sysroot, record->text);
    }
}

static void apply_switch(const struct sideband_stream *stream)
{
    const struct sideband_record *record = &stream->record;
    bool is_cpu_wide = record->header.type == PERF_RECORD_SWITCH_CPU_WIDE;

    if (record->header.misc & PERF_RECORD_MISC_SWITCH_OUT) {
        if (is_cpu_wide)
            switch_to(stream, record->fields[TASK_PID]);
    } else if (record->sample_type & PERF_SAMPLE_TID) {
        switch_to(stream, record->sample.pid);
    } else if (!is_cpu_wide && stream->primary) {
        sideband_error(stream, COMPAT_BAD_CONFIG);
    }
}

static void apply(const struct sideband_stream *stream)
{
    const struct sideband_record *record = &stream->record;
    const uint64_t *fields = record->fields;

    switch (record->header.type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2: apply_mapping(stream); break;
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE: apply_switch(stream); break;
    case PERF_RECORD_ITRACE_START: switch_to(stream, fields[TASK_PID]); break;
    case PERF_RECORD_LOST: sideband_warn(stream, "sideband lost"); break;
    case PERF_RECORD_FORK:
        if (fields[FORK_PID] != fields[FORK_PARENT_PID] && fields[FORK_PID] == fields[FORK_TID])
            start_process(fields[FORK_PID], process_of(fields[FORK_PARENT_PID]));
        break;
    case PERF_RECORD_COMM:
        if (record->header.misc & PERF_RECORD_MISC_COMM_EXEC)
            switch_to(stream, start_process(fields[TASK_PID], NULL)->pid);
        break;
    case PERF_RECORD_AUX:
        if (fields[AUX_FLAGS] & PERF_AUX_FLAG_TRUNCATED && stream->primary)
            sideband_warn(stream, "trace lost");
        break;
    default: break;
    }
}

enum location location_of_address(uint64_t address)
{
    return address < sideband_kernel_start() ? LOCATION_USER : LOCATION_ELSEWHERE;
}

enum location location_after(const struct retread_event *event)
{
    if (event->type == RETREAD_EVENT_DISABLE || event->type == RETREAD_EVENT_OVERFLOW ||
        (event->type == RETREAD_EVENT_PAGING && !(event->flags & RETREAD_EVENT_STATUS)))
        return LOCATION_ELSEWHERE;
    if (event->flags & RETREAD_EVENT_HAS_TARGET)
        return location_of_address(event->target);
    return event->flags & RETREAD_EVENT_HAS_ADDRESS ? location_of_address(event->address) : LOCATION_SAME;
}

const struct code_space *follow_sideband(uint64_t tsc, enum location location)
{
    for (const struct sideband_stream *stream; (stream = sideband_next(tsc));)
        apply(stream);

    /* The two clocks agree only roughly, and no switch happens in the middle of user code. */
    bool stays_in_user_code = in_user_code && location != LOCATION_ELSEWHERE;
    if (location != LOCATION_SAME)
        in_user_code = location == LOCATION_USER;
    if (coming != running && !(running && stays_in_user_code)) {
        running = coming;
        if (sideband_settings.show_switches)
            printf("[context: pid-%x]\n", running->pid);
    }
    return running ? &running->space : &initial_space;
}
