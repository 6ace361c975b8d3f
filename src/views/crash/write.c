/* The explanation of a crash, as text and as JSON. */
#include "views/crash/crash.h"

#include "base/error.h"
#include "flow/events/event_text.h"

#include <signal.h>

static const char *const branch_names[] = {
    [RETREAD_BRANCH_JUMP] = "jump",
    [RETREAD_BRANCH_CALL] = "call",
    [RETREAD_BRANCH_CONDITIONAL] = "conditional",
    [RETREAD_BRANCH_RETURN] = "return",
    [RETREAD_BRANCH_INDIRECT_JUMP] = "indirect jump",
    [RETREAD_BRANCH_INDIRECT_CALL] = "indirect call",
    [RETREAD_BRANCH_FAR_JUMP] = "far jump",
    [RETREAD_BRANCH_FAR_CALL] = "system call",
    [RETREAD_BRANCH_FAR_RETURN] = "far return",
};

static const struct {
    const char *key, *sentence;
} causes[] = {
    [RETREAD_CAUSE_NULL_POINTER] = { "null pointer", "This is a null pointer, or a small offset from one." },
    [RETREAD_CAUSE_STACK_OVERFLOW] = { "stack overflow", "This is a stack overflow: the fault is at the end "
                                                         "of the thread's stack." },
    [RETREAD_CAUSE_BAD_RETURN] = { "smashed stack",
                                   "The stack was smashed: a return address has been overwritten. The "
                                   "stack below comes from the trace, and shows the true callers." },
    [RETREAD_CAUSE_STACK_PROTECTOR] = { "smashed stack",
                                        "The stack was smashed: the caller of __stack_chk_fail found "
                                        "that its own frame has been overwritten." },
    [RETREAD_CAUSE_BAD_CALL] = { "bad function pointer",
                                 "A call or jump went through a pointer that leads to no code." },
    [RETREAD_CAUSE_ABORT] = { "abort", "The program called abort()." },
};

struct signal_name {
    char text[24];
};

static struct signal_name signal_name(int number)
{
    struct signal_name name;

    if (sigabbrev_np(number))
        snprintf(name.text, sizeof name.text, "SIG%s", sigabbrev_np(number));
    else
        snprintf(name.text, sizeof name.text, "signal %d", number);
    return name;
}

static void write_fault(struct rt_writer *writer, const struct retread_crash_signal *signal)
{
    if (!signal->is_fault)
        return;
    if (signal->number == SIGFPE && signal->code == FPE_INTDIV)
        rt_write_string(writer, ": an integer division by zero, or one that overflows");
    else if (signal->number != SIGSEGV && signal->number != SIGBUS)
        return;
    else if (signal->code == SI_KERNEL)
        rt_write_string(writer, ": a general protection fault, as for an address that cannot exist");
    else
        rt_write_format(writer, " at the address 0x%lx%s", signal->fault_address,
                        signal->number != SIGSEGV     ? ""
                        : signal->code == SEGV_MAPERR ? ", where nothing is mapped"
                        : signal->code == SEGV_ACCERR ? ", which may not be accessed in this way"
                                                      : "");
}

static void write_ending(struct rt_writer *writer, const struct retread_crash *crash)
{
    const struct retread_crash_result *result = &crash->result;
    const struct retread_crash_thread *thread = result->threads;

    rt_write_text(writer, thread->name ?: "The program");
    if (thread->pid >= 0)
        rt_write_format(writer, " (process %d)", thread->pid);
    if (result->signal.number) {
        rt_write_format(writer, " %s %s", result->was_handled ? "caught" : "was killed by",
                        signal_name(result->signal.number).text);
        write_fault(writer, &result->signal);
        rt_write_string(writer, ".\n");
        if (result->was_handled && result->fatal_signal)
            rt_write_format(writer, "After its handler had run, it was killed by %s.\n",
                            signal_name(result->fatal_signal).text);
        else if (result->was_handled)
            rt_write_string(writer, result->ending == RETREAD_ENDING_EXIT
                                        ? "Its handler exited.\n"
                                        : "Its trace ends in the handler.\n");
    } else if (result->ending == RETREAD_ENDING_EXIT) {
        rt_write_string(writer, " did not crash: it called exit.\n");
    } else if (result->ending == RETREAD_ENDING_INTERRUPTED) {
        rt_write_string(
            writer, " stopped without calling exit: it crashed or was killed, or the recording ended.\nThis "
                    "recording holds no signals, fault addresses or registers.\n");
    } else {
        rt_write_format(writer, " did not crash in this trace, nor exit: the recording ended first, or %s.\n",
                        crash->has_signals ? "SIGKILL ended it" : "it was killed while it waited");
    }
    if (result->cause)
        rt_write_format(writer, "%s\n", causes[result->cause].sentence);
}

static void write_registers(struct rt_writer *writer, const struct retread_crash_signal *signal)
{
    enum { REGISTERS_IN_A_LINE = 4 };
    unsigned written = 0;

    for (uint32_t number = 0; number < RETREAD_SAMPLE_REGISTERS; number++)
        if (signal->known_registers & 1U << number && rt_register_name(number))
            rt_write_format(writer, "%s%6s 0x%016lx", written++ % REGISTERS_IN_A_LINE ? " " : "\n ",
                            rt_register_name(number), signal->registers[number]);
    rt_write_string(writer, written ? "\n" : "");
}

static void write_place(struct rt_writer *writer, const struct retread_crash_result *result)
{
    const struct retread_crash_signal *signal = &result->signal;

    if (!signal->place.function)
        return;
    rt_write_format(writer, "\n%s ",
                    !signal->is_exact       ? "It stopped somewhere in the block that starts in"
                    : !signal->place.module ? "It had gone to"
                    : signal->is_fault      ? "The fault is in"
                    : signal->number        ? "The signal came in"
                                            : "It stopped in");
    rt_write_quoted_place(writer, &signal->place);
    rt_write_char(writer, '\n');
    rt_write_quoted_line(writer, 4, &signal->place);
    if (signal->text)
        rt_write_format(writer, "    %lx  %s\n", signal->place.address, signal->text);
    if (!signal->place.module && result->branch_count) {
        const struct retread_crash_branch *last = &result->branches[result->branch_count - 1];
        rt_write_format(writer, "by the %s in ", branch_names[last->kind]);
        rt_write_quoted_place(writer, &last->from);
        rt_write_char(writer, '\n');
        rt_write_quoted_line(writer, 4, &last->from);
    }
    write_registers(writer, signal);
    if (result->suspect_register)
        rt_write_format(
            writer,
            "\n%s holds a pointer that one recorded call gave and a later one took, so this may be a "
            "use after free.\nTo see those calls: retread calls --value 0x%lx\n",
            result->suspect_register, result->suspect_pointer);
    else if (result->suspect_pointer)
        rt_write_format(writer,
                        "\nTo see which calls took or gave its pointer: retread calls --value 0x%lx\n",
                        result->suspect_pointer);
}

static void write_thread(struct rt_writer *writer, const struct retread_crash_thread *thread, bool is_first)
{
    rt_write_string(writer, is_first ? "\nIts stack" : "\nAnother stack");
    if (thread->tid >= 0)
        rt_write_format(writer, ", in thread %d", thread->tid);
    if (thread->name) {
        rt_write_string(writer, " (");
        rt_write_text(writer, thread->name);
        rt_write_char(writer, ')');
    }
    if (thread->syscall)
        rt_write_format(writer, ", in the system call %s", thread->syscall);
    rt_write_string(writer, thread->stack.count ? ":\n" : ", is not known.\n");
    rt_write_traced_stack(writer, &thread->stack);
}

static void write_count(struct rt_writer *writer, uint64_t count)
{
    if (count > 1)
        rt_write_format(writer, ", %lu times", count);
    rt_write_char(writer, '\n');
}

static void write_history(struct rt_writer *writer, const struct retread_crash_result *result)
{
    enum { DEEPEST_INDENT = 24 };
    uint32_t shallowest = UINT32_MAX;

    for (size_t i = 0; i < result->call_count; i++)
        shallowest = RT_MIN(shallowest, result->calls[i].depth);
    rt_write_string(writer, result->call_count ? "\nIts last calls, the latest last:\n" : "");
    for (const struct retread_crash_call *call = result->calls; call < result->calls + result->call_count;
         call++) {
        rt_write_spaces(writer, 2 + 2 * (int)RT_MIN(call->depth - shallowest, (uint32_t)DEEPEST_INDENT));
        rt_write_text(writer, call->function);
        rt_write_string(writer, call->returned ? "" : ", which did not return");
        write_count(writer, call->count);
    }
    rt_write_string(writer, result->branch_count ? "\nIts last branches, the latest last:\n" : "");
    for (size_t i = 0; i < result->branch_count; i++) {
        const struct retread_crash_branch *branch = &result->branches[i];
        rt_write_format(writer, "  %-13s  ",
                        branch->kind != RETREAD_BRANCH_CONDITIONAL ? branch_names[branch->kind]
                        : branch->taken                            ? "taken"
                                                                   : "not taken");
        rt_write_quoted_place(writer, &branch->from);
        rt_write_string(writer, " -> ");
        rt_write_quoted_place(writer, &branch->to);
        write_count(writer, branch->count);
    }
}

static void write_text(struct rt_writer *writer, const struct retread_crash *crash)
{
    const struct retread_crash_result *result = &crash->result;

    write_ending(writer, crash);
    write_place(writer, result);
    write_thread(writer, result->threads, true);
    write_history(writer, result);
    for (size_t i = 1; i < result->thread_count; i++)
        write_thread(writer, &result->threads[i], false);
    if (result->other_killed)
        rt_write_format(writer,
                        "\nOther processes that a signal ended: %zu. --tid chooses one by its thread.\n",
                        result->other_killed);
}

static void json_signal(struct rt_writer *writer, const struct retread_crash_signal *signal)
{
    rt_json_string(writer, "signal", signal->number ? signal_name(signal->number).text : NULL);
    if (signal->number)
        rt_json_signed(writer, "code", signal->code);
    if (signal->is_fault && signal->code != SI_KERNEL)
        rt_json_hex(writer, "fault_address", signal->fault_address);
    if (!signal->place.function)
        return;
    rt_json_begin_object(writer, "instruction");
    rt_json_place(writer, &signal->place);
    rt_json_hex(writer, "ip", signal->address);
    rt_json_string(writer, "text", signal->text);
    rt_json_bool(writer, "exact", signal->is_exact);
    rt_json_end_object(writer);
    rt_json_begin_object(writer, "registers");
    for (uint32_t number = 0; number < RETREAD_SAMPLE_REGISTERS; number++)
        if (signal->known_registers & 1U << number && rt_register_name(number))
            rt_json_hex(writer, rt_register_name(number), signal->registers[number]);
    rt_json_end_object(writer);
}

static void json_history(struct rt_writer *writer, const struct retread_crash_result *result)
{
    rt_json_begin_array(writer, "calls");
    for (const struct retread_crash_call *call = result->calls; call < result->calls + result->call_count;
         call++) {
        rt_json_break(writer);
        rt_json_begin_object(writer, NULL);
        rt_json_string(writer, "name", call->function);
        rt_json_unsigned(writer, "depth", call->depth);
        rt_json_bool(writer, "returned", call->returned);
        rt_json_unsigned(writer, "count", call->count);
        rt_json_end_object(writer);
    }
    rt_json_end_array(writer);
    rt_json_begin_array(writer, "branches");
    for (size_t i = 0; i < result->branch_count; i++) {
        const struct retread_crash_branch *branch = &result->branches[i];
        rt_json_break(writer);
        rt_json_begin_object(writer, NULL);
        rt_json_string(writer, "kind", branch_names[branch->kind]);
        rt_json_bool(writer, "taken", branch->taken);
        rt_json_unsigned(writer, "count", branch->count);
        for (int end = 0; end < 2; end++) {
            rt_json_begin_object(writer, end ? "to" : "from");
            rt_json_place(writer, end ? &branch->to : &branch->from);
            rt_json_end_object(writer);
        }
        rt_json_end_object(writer);
    }
    rt_json_end_array(writer);
}

static void write_json(struct rt_writer *writer, const struct retread_crash_result *result)
{
    static const char *const endings[] = { "unknown", "exit", "signal", "interrupted" };

    rt_json_begin_object(writer, NULL);
    rt_json_string(writer, "ending", endings[result->ending]);
    rt_json_string(writer, "cause", causes[result->cause].key);
    rt_json_signed(writer, "pid", result->threads->pid);
    json_signal(writer, &result->signal);
    rt_json_bool(writer, "handled", result->was_handled);
    rt_json_string(writer, "fatal_signal",
                   result->fatal_signal ? signal_name(result->fatal_signal).text : NULL);
    if (result->suspect_pointer)
        rt_json_hex(writer, "pointer", result->suspect_pointer);
    if (result->suspect_register)
        rt_json_string(writer, "pointer_register", result->suspect_register);
    rt_json_begin_array(writer, "threads");
    for (size_t i = 0; i < result->thread_count; i++) {
        const struct retread_crash_thread *thread = &result->threads[i];
        rt_json_break(writer);
        rt_json_begin_object(writer, NULL);
        rt_json_signed(writer, "tid", thread->tid);
        rt_json_string(writer, "name", thread->name);
        rt_json_string(writer, "syscall", thread->syscall);
        rt_json_unsigned(writer, "time_ns", thread->time);
        rt_json_traced_stack(writer, &thread->stack);
        rt_json_end_object(writer);
    }
    rt_json_end_array(writer);
    json_history(writer, result);
    rt_json_end_object(writer);
    rt_json_end_line(writer);
}

enum retread_status retread_crash_write(const struct retread_crash *crash, enum retread_crash_format format,
                                        FILE *stream, struct retread_error *error)
{
    struct rt_writer writer = { stream };

    RT_REQUIRE(crash && stream && format <= RETREAD_CRASH_JSON, error);
    if (format == RETREAD_CRASH_JSON)
        write_json(&writer, &crash->result);
    else
        write_text(&writer, crash);
    return rt_writer_finish(&writer, "the explanation", error);
}
