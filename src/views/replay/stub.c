/* The commands of gdb's remote protocol. One that is unknown gets an empty answer, and a malformed one an
 * error. */
#include "views/replay/stub.h"

#include "base/error.h"
#include "views/replay/connection.h"
#include "views/replay/documents.h"

#include <signal.h>

enum { MOST_BREAKPOINTS = 1 << 20, SEGMENT_REGISTERS = 6 };

struct stub {
    struct rt_target *target;
    struct rt_gdb_connection connection;
    struct rt_writer reply, document;
    rt_gdb_document *document_writer;
    /* Chosen with Hg, for registers and memory; and with Hc, for moves, where NULL means all. */
    const struct rt_replayed_thread *selected, *resumed;
    bool has_ended;

    const char *next; /* what is left of the packet */
    struct retread_error *error;
};

/* Writes the reply. RETREAD_ERR_BAD_PACKET refuses the command, and any other failure ends the replay. */
typedef enum retread_status command(struct stub *stub);

#define EXPECT(condition)                                                                                    \
    do {                                                                                                     \
        if (!(condition))                                                                                    \
            return RETREAD_ERR_BAD_PACKET;                                                                   \
    } while (0)

static bool take_text(struct stub *stub, const char *text)
{
    bool matches = !strncmp(stub->next, text, strlen(text));

    stub->next += matches ? strlen(text) : 0;
    return matches;
}

static bool take_number(struct stub *stub, uint64_t *number)
{
    const char *start = stub->next;

    for (*number = 0; rt_gdb_digit(*stub->next) >= 0; stub->next++) {
        if (*number >> 60)
            return false;
        *number = *number << 4 | rt_gdb_digit(*stub->next);
    }
    return stub->next > start;
}

/* "FIRST,SECOND", at the end of the packet. */
static bool take_pair(struct stub *stub, uint64_t *first, uint64_t *second)
{
    return take_number(stub, first) && take_text(stub, ",") && take_number(stub, second) && !*stub->next;
}

/* Sets *found to NULL for "all" and "any". False unless it is one of these, or a thread that is alive. */
static bool take_thread(struct stub *stub, const struct rt_replayed_thread **found)
{
    uint64_t id = 0;

    *found = NULL;
    if (!take_text(stub, "-1") && !take_number(stub, &id))
        return false;
    RT_EACH (thread, &stub->target->execution.threads)
        if (thread->id == id && rt_thread_is_alive(stub->target, thread))
            *found = thread;
    return *found || !id;
}

static enum retread_status answer(struct stub *stub, const char *text)
{
    rt_write_string(&stub->reply, text);
    return RETREAD_OK;
}

static void write_bytes(struct rt_writer *out, const void *bytes, size_t size)
{
    for (const uint8_t *byte = bytes; size--; byte++)
        rt_write(out, (char[]){ "0123456789abcdef"[*byte >> 4], "0123456789abcdef"[*byte & 15] }, 2);
}

static enum retread_status send_reply(struct stub *stub)
{
    size_t size = rt_writer_size(&stub->reply);

    stub->reply.next = stub->reply.start;
    return stub->reply.failure ? rt_fail_memory(stub->error)
                               : rt_gdb_send(&stub->connection, stub->reply.start, size, stub->error);
}

/* gdb prints it. That is allowed only before the reply to a move or to a `monitor` command. */
static enum retread_status tell_user(struct stub *stub, const char *text)
{
    rt_write_char(&stub->reply, 'O');
    write_bytes(&stub->reply, text, strlen(text));
    return send_reply(stub);
}

static enum retread_status say_supported(struct stub *stub)
{
    rt_write_format(
        &stub->reply,
        "PacketSize=%x;QStartNoAckMode+;ReverseStep+;ReverseContinue+;swbreak+;hwbreak+;qXfer:auxv:read+;"
        "qXfer:features:read+;qXfer:libraries-svr4:read+;qXfer:threads:read+",
        RT_GDB_PACKET_SIZE);
    return RETREAD_OK;
}

static enum retread_status stop_acknowledging(struct stub *stub)
{
    stub->connection.omits_acknowledgements = true;
    return answer(stub, "OK");
}

static enum retread_status say_attached(struct stub *stub)
{
    return answer(stub, "1");
}

static enum retread_status say_current_thread(struct stub *stub)
{
    rt_write_format(&stub->reply, "QC%x", stub->selected->id);
    return RETREAD_OK;
}

static enum retread_status end_session(struct stub *stub)
{
    stub->has_ended = true;
    return answer(stub, "OK");
}

/* For all that would change the process, and for watchpoints. */
static enum retread_status refuse(struct stub *stub)
{
    (void)stub;
    return RETREAD_ERR_BAD_PACKET;
}

static enum retread_status select_thread(struct stub *stub)
{
    const struct rt_replayed_thread *thread;
    bool is_for_moves = take_text(stub, "c");

    EXPECT((is_for_moves || take_text(stub, "g")) && take_thread(stub, &thread) && !*stub->next);
    if (is_for_moves)
        stub->resumed = thread;
    else
        stub->selected = thread ?: stub->selected;
    return answer(stub, "OK");
}

static enum retread_status check_thread(struct stub *stub)
{
    const struct rt_replayed_thread *thread;

    EXPECT(take_thread(stub, &thread) && thread && !*stub->next);
    return answer(stub, "OK");
}

static void write_unavailable(struct rt_writer *out, size_t size)
{
    while (size--)
        rt_write_string(out, "xx");
}

/* gdb takes the registers after these to be unavailable. */
static enum retread_status read_registers(struct stub *stub)
{
    static const uint8_t order[] = {
        RT_RAX, RT_RBX, RT_RCX, RT_RDX, RT_RSI, RT_RDI, RT_RBP, RT_RSP, 8,
        9,      10,     11,     12,     13,     14,     15,     RT_RIP, RT_EFLAGS
    };
    const struct rt_register_set *registers = &stub->target->stack.registers;

    EXPECT(!*stub->next);
    RT_TRY(rt_target_show(stub->target, stub->selected, stub->error));
    for (size_t i = 0; i < RT_COUNT(order); i++) {
        size_t size = order[i] == RT_EFLAGS ? sizeof(uint32_t) : sizeof(uint64_t);
        if (rt_knows_register(registers, order[i]))
            write_bytes(&stub->reply, &registers->values[order[i]], size);
        else
            write_unavailable(&stub->reply, size);
    }
    write_unavailable(&stub->reply, SEGMENT_REGISTERS * sizeof(uint32_t));
    return RETREAD_OK;
}

static enum retread_status read_memory(struct stub *stub)
{
    uint8_t bytes[RT_GDB_PACKET_SIZE / 2];
    struct rt_process_memory memory = rt_target_memory(stub->target);
    uint64_t address, wanted;

    EXPECT(take_pair(stub, &address, &wanted));
    wanted = RT_MIN(wanted, sizeof bytes);
    size_t size = rt_read_constant_memory(&memory, address, bytes, wanted);
    if (!size && address >> 48 == RT_STAND_IN_STACK >> 48) {
        RT_TRY(rt_target_show(stub->target, stub->selected, stub->error));
        size = rt_stand_in_read(&stub->target->stack, address, bytes, wanted);
    }
    EXPECT(size);
    write_bytes(&stub->reply, bytes, size);
    return RETREAD_OK;
}

static enum retread_status change_breakpoint(struct stub *stub)
{
    struct rt_map *breakpoints = &stub->target->breakpoints;
    uint64_t address, kind;

    EXPECT((take_text(stub, "0,") || take_text(stub, "1,")) && take_pair(stub, &address, &kind));
    EXPECT(breakpoints->count < MOST_BREAKPOINTS || rt_map_find(breakpoints, address));
    uint64_t *is_inserted = rt_map_insert(breakpoints, address);
    if (!is_inserted)
        return rt_fail_memory(stub->error);
    *is_inserted = stub->connection.packet[0] == 'Z';
    return answer(stub, "OK");
}

static enum retread_status read_document(struct stub *stub)
{
    static const struct {
        const char *request;
        rt_gdb_document *write;
    } documents[] = {
        { "auxv:read::", rt_write_auxiliary_vector },
        { "features:read:target.xml:", rt_write_target_description },
        { "libraries-svr4:read::", rt_write_library_list },
        { "threads:read::", rt_write_thread_list },
    };
    uint64_t offset, wanted;
    size_t i = 0;

    while (i < RT_COUNT(documents) && !take_text(stub, documents[i].request))
        i++;
    EXPECT(i < RT_COUNT(documents) && take_pair(stub, &offset, &wanted));
    if (!offset || stub->document_writer != documents[i].write) {
        stub->document.next = stub->document.start;
        stub->document_writer = documents[i].write;
        stub->document_writer(&stub->document, stub->target);
    }
    if (stub->document.failure)
        return rt_fail_memory(stub->error);

    size_t size = rt_writer_size(&stub->document);
    EXPECT(offset <= size);
    wanted = RT_MIN(RT_MIN(wanted, size - offset), RT_GDB_PACKET_SIZE / 2 - 1);
    rt_write_char(&stub->reply, offset + wanted < size ? 'm' : 'l');
    rt_write(&stub->reply, stub->document.start + offset, wanted);
    return RETREAD_OK;
}

/* gdb numbers signals in a way of its own. */
static unsigned gdb_signal(int number)
{
    enum { GDB_UNKNOWN = 143, GDB_REAL_TIME_33 = 45, GDB_REAL_TIME_32 = 77, GDB_REAL_TIME_64 = 78 };
    static const uint8_t differing[] = {
        [SIGBUS] = 10, [SIGUSR1] = 30, [SIGUSR2] = 31,          [SIGSTKFLT] = GDB_UNKNOWN, [SIGIO] = 23,
        [SIGPWR] = 32, [SIGSYS] = 12,  [32] = GDB_REAL_TIME_32, [64] = GDB_REAL_TIME_64,
    };

    if ((size_t)number >= RT_COUNT(differing))
        return GDB_UNKNOWN;
    return differing[number] ?: number > 32 ? GDB_REAL_TIME_33 + number - 33 : number;
}

static enum retread_status report_stop(struct stub *stub, enum rt_stop_reason reason)
{
    static const struct {
        uint8_t signal;
        const char *detail;
    } replies[] = {
        [RT_STOP_STEPPED] = { SIGTRAP, "" },
        [RT_STOP_BREAKPOINT] = { SIGTRAP, "swbreak:;" },
        [RT_STOP_LIBRARIES] = { SIGTRAP, "library:;" },
        [RT_STOP_BEGINNING] = { SIGTRAP, "replaylog:begin;" },
        [RT_STOP_END] = { SIGTRAP, "replaylog:end;" },
        [RT_STOP_SIGNAL] = { 0, "" },
        [RT_STOP_FAULT] = { 0, "" },
        [RT_STOP_GAP] = { 0, "" },
        [RT_STOP_UNWOUND] = { 0, "" },
        [RT_STOP_RETURNED] = { 0, "" },
        [RT_STOP_INTERRUPTED] = { SIGINT, "" },
    };
    const struct rt_replayed_thread *thread = stub->selected = stub->target->thread;
    unsigned signal = reason == RT_STOP_SIGNAL  ? gdb_signal(thread->stop.signal)
                      : reason == RT_STOP_FAULT ? gdb_signal(stub->target->fault->stop.signal)
                                                : replies[reason].signal;

    rt_write_format(&stub->reply, "T%02x%sthread:%x;", signal, replies[reason].detail, thread->id);
    return RETREAD_OK;
}

static enum retread_status say_last_stop(struct stub *stub)
{
    EXPECT(!*stub->next);
    return report_stop(stub, RT_STOP_STEPPED);
}

static enum retread_status run(struct stub *stub, struct rt_move move)
{
    struct rt_target *target = stub->target;
    struct rt_target_stop stop;
    char text[160];

    target->execution.is_interrupted = rt_gdb_is_interrupted;
    target->execution.interrupt_context = &stub->connection;
    move.thread = move.thread ?: stub->selected;
    RT_TRY(rt_target_move(target, &move, &stop, stub->error));
    if (stop.gaps == 1)
        snprintf(text, sizeof text,
                 "retread: crossed a gap in the trace (%s); what ran in it is not known.\n",
                 retread_gap_name(stop.gap_cause));
    else
        snprintf(text, sizeof text,
                 "retread: crossed %lu gaps in the trace; what ran in them is not known.\n", stop.gaps);
    if (stop.gaps)
        RT_TRY(tell_user(stub, text));
    if (stop.reason == RT_STOP_UNWOUND)
        RT_TRY(tell_user(stub, "retread: an exception or a longjmp has ended the call.\n"));
    return report_stop(stub, stop.reason);
}

/* "c", "s", or one of them in upper case with a signal, which a recording cannot be given. */
static bool take_action(struct stub *stub, bool *is_step)
{
    uint64_t signal;

    *is_step = *stub->next == 's' || *stub->next == 'S';
    return take_text(stub, "c") || take_text(stub, "s") ||
           ((take_text(stub, "C") || take_text(stub, "S")) && take_number(stub, &signal));
}

static enum retread_status move_by_letter(struct stub *stub)
{
    struct rt_move move = { .is_alone = stub->resumed, stub->resumed };

    stub->next = stub->connection.packet;
    move.is_backward = take_text(stub, "b");
    EXPECT(take_action(stub, &move.is_step) && !*stub->next);
    return run(stub, move);
}

static enum retread_status move_by_actions(struct stub *stub)
{
    struct rt_move move = { 0 };
    size_t count = 0;

    if (take_text(stub, "?"))
        return answer(stub, "vCont;c;C;s;S");
    for (; take_text(stub, ";"); count++) {
        const struct rt_replayed_thread *thread = NULL;
        bool is_step;
        EXPECT(take_action(stub, &is_step) && (!take_text(stub, ":") || take_thread(stub, &thread)));
        move.is_alone = thread && !count;
        if (!count || (is_step && !move.is_step)) {
            move.is_step = is_step;
            move.thread = thread;
        }
    }
    EXPECT(count && !*stub->next);
    return run(stub, move);
}

/* setup.py sends this around a `finish`. Without arguments, it ends the wait. */
static enum retread_status await_return(struct stub *stub)
{
    struct rt_awaited_return awaited = { 0 };
    uint64_t result = 0;

    if (*stub->next)
        EXPECT(take_text(stub, ":") && take_thread(stub, &awaited.thread) && take_text(stub, ",") &&
               take_number(stub, &awaited.address) && take_text(stub, ",") &&
               take_pair(stub, &awaited.stack_pointer, &result) && result <= RT_RESULT_NONE);
    awaited.result = result;
    stub->target->awaited = awaited;
    return answer(stub, "OK");
}

/* A name of several letters must be followed by a separator, or be the whole packet. */
static command *take_command(struct stub *stub)
{
    static const struct {
        const char *name;
        command *run;
    } commands[] = {
        { "?", say_last_stop },
        { "D", end_session },
        { "k", end_session },
        { "H", select_thread },
        { "T", check_thread },
        { "g", read_registers },
        { "m", read_memory },
        { "G", refuse },
        { "M", refuse },
        { "P", refuse },
        { "X", refuse },
        { "Z", change_breakpoint },
        { "z", change_breakpoint },
        { "b", move_by_letter },
        { "c", move_by_letter },
        { "C", move_by_letter },
        { "s", move_by_letter },
        { "S", move_by_letter },
        { "vCont", move_by_actions },
        { "vKill", end_session },
        { "qAttached", say_attached },
        { "qC", say_current_thread },
        { "qSupported", say_supported },
        { "qXfer:", read_document },
        { "QStartNoAckMode", stop_acknowledging },
        { "Qretread.finish", await_return },
    };

    for (size_t i = 0; i < RT_COUNT(commands); i++) {
        stub->next = stub->connection.packet;
        if (take_text(stub, commands[i].name) &&
            (!commands[i].name[1] || stub->next[-1] == ':' || strchr(":;?", *stub->next)))
            return commands[i].run;
    }
    return NULL;
}

static enum retread_status serve_packet(struct stub *stub)
{
    RT_TRY(rt_gdb_receive(&stub->connection, stub->error));

    command *handler = strlen(stub->connection.packet) == stub->connection.size ? take_command(stub) : refuse;
    enum retread_status status = handler ? handler(stub) : RETREAD_OK;
    RT_TRY(status == RETREAD_ERR_BAD_PACKET ? answer(stub, "E01") : status);
    return send_reply(stub);
}

enum retread_status rt_gdb_serve(struct rt_target *target, int input, int output, struct retread_error *error)
{
    RT_AUTO_FREE struct stub *stub = malloc(sizeof *stub);
    enum retread_status status = RETREAD_OK;

    if (!stub)
        return rt_fail_memory(error);
    *stub = (struct stub){ target, { input, output }, .selected = target->thread, .error = error };
    while (!status && !stub->has_ended)
        status = serve_packet(stub);
    rt_writer_release(&stub->connection.sent);
    rt_writer_release(&stub->reply);
    rt_writer_release(&stub->document);
    return status == RETREAD_END ? RETREAD_OK : status;
}
