#include "hex.h"
#include "input.h"
#include "packet_text.h"

#include <inttypes.h>
#include <string.h>

enum {
    WINDOW_SIZE = 256 << 10,
    MARGIN = 4 * RETREAD_PACKET_MAX_SIZE, /* at a window's end, left for the next window */
    LONGEST_BLOCK = 4096,                 /* from a BBP to its last BIP */
    TEXT_SIZE = 64 << 10,
    LABEL_SIZE = 32,
    MOST_MESSAGES = 100,
    PACKET_TYPES = 64,
};

enum phase {
    BEFORE_PSB, /* only padding belongs here */
    SEEKING,
    READING,
};

struct listing {
    struct retread_recording *recording;
    FILE *output;
    uint64_t counts[PACKET_TYPES], problems, done, total;
    char text[TEXT_SIZE];
    size_t text_size;
    uint8_t window[WINDOW_SIZE];
};

/* The place in one stretch. */
struct cursor {
    const struct retread_stretch *stretch;
    char label[LABEL_SIZE];
    enum phase phase;
    uint64_t start; /* of the window */
    uint64_t next;  /* the first byte that is not dealt with */
    uint64_t block; /* the last BBP, or 0 */
    uint64_t last_address;
};

static bool counts_only, is_strict;
static uint64_t unused_jobs;

static void flush_text(struct listing *listing)
{
    fwrite(listing->text, 1, listing->text_size, listing->output);
    listing->text_size = 0;
}

static void report(struct listing *listing, const struct cursor *cursor, const char *problem)
{
    if (++listing->problems > MOST_MESSAGES)
        return;
    flush_text(listing);
    fflush(listing->output);
    cli_progress_end();
    cli_note("%s: stream %u, offset 0x%" PRIx64 ": %s", retread_recording_name(listing->recording),
             cursor->stretch->stream, cursor->stretch->offset + cursor->next, problem);
}

static void print_packet(struct listing *listing, struct cursor *cursor, const struct retread_packet *packet)
{
    enum retread_packet_type type = packet->type;

    if (type == RETREAD_PACKET_PSB)
        cursor->last_address = 0;
    if (type == RETREAD_PACKET_TIP || type == RETREAD_PACKET_TIP_PGE || type == RETREAD_PACKET_TIP_PGD ||
        type == RETREAD_PACKET_FUP)
        cursor->last_address = retread_packet_address(packet, cursor->last_address);
    if (TEXT_SIZE - listing->text_size < 2 * LABEL_SIZE + CLI_PACKET_TEXT_SIZE)
        flush_text(listing);

    char *text = stpcpy(listing->text + listing->text_size, cursor->label);
    text = stpcpy(cli_put_hex(text, cursor->stretch->offset + cursor->next, 8), "  ");
    text = cli_put_packet(text, packet, cursor->last_address);
    *text++ = '\n';
    listing->text_size = text - listing->text;
}

static const char *describe_damage(enum retread_status status, enum phase phase)
{
    if (phase == BEFORE_PSB)
        return "bytes before the first PSB; skipped to it";
    if (status == RETREAD_ERR_TRUNCATED)
        return "the trace ends in the middle of a packet";
    return status == RETREAD_ERR_UNKNOWN_OPCODE ? "unknown opcode; skipped to the next PSB"
                                                : "bad packet payload; skipped to the next PSB";
}

/* Takes the packets that start before `limit` in the window, up to any damage. */
static void read_packets(struct listing *listing, struct cursor *cursor, struct retread_packet_reader *reader,
                         size_t limit)
{
    while (cursor->next - cursor->start < limit) {
        struct retread_packet packet;
        enum retread_status status = retread_packet_read(reader, &packet, NULL);
        if (!status && packet.type == RETREAD_PACKET_PSB)
            cursor->phase = READING;
        if (status || (cursor->phase == BEFORE_PSB && packet.type != RETREAD_PACKET_PAD)) {
            report(listing, cursor, describe_damage(status, cursor->phase));
            cursor->phase = SEEKING;
            cursor->next++;
            return;
        }
        if (packet.type == RETREAD_PACKET_BBP)
            cursor->block = cursor->next;
        if (counts_only)
            listing->counts[packet.type]++;
        else
            print_packet(listing, cursor, &packet);
        cursor->next += packet.size;
    }
}

static void seek_psb(struct cursor *cursor, struct retread_packet_reader *reader, size_t limit)
{
    retread_packet_seek(reader, cursor->next - cursor->start, NULL);
    bool found = !retread_packet_next_psb(reader, NULL) && retread_packet_offset(reader) < limit;
    cursor->next = cursor->start + (found ? retread_packet_offset(reader) : limit);
    cursor->phase = found ? READING : SEEKING;
    cursor->block = 0;
}

static enum retread_status list_window(struct listing *listing, size_t index, struct cursor *cursor,
                                       struct retread_error *error)
{
    struct retread_packet_reader *reader;
    struct retread_packet packet;

    /* A BIP reads as a TNT unless the reader has seen its BBP, so the window goes back to a recent one. */
    bool in_block = cursor->phase == READING && cursor->block && cursor->next - cursor->block < LONGEST_BLOCK;
    cursor->start = in_block ? cursor->block : cursor->next;

    uint64_t left = cursor->stretch->size - cursor->start;
    size_t size = left < WINDOW_SIZE ? left : WINDOW_SIZE, limit = size == left ? size : size - MARGIN;
    if (retread_recording_read(listing->recording, index, cursor->start, listing->window, size, error) ||
        retread_packet_reader_create(listing->window, size, NULL, &reader, error))
        return error->code;

    while (cursor->start + retread_packet_offset(reader) < cursor->next)
        if (retread_packet_read(reader, &packet, NULL))
            break;
    while (cursor->next - cursor->start < limit) {
        if (cursor->phase == SEEKING)
            seek_psb(cursor, reader, limit);
        else
            read_packets(listing, cursor, reader, limit);
    }
    retread_packet_reader_destroy(reader);
    return RETREAD_OK;
}

static enum retread_status list_stretch(struct listing *listing, size_t index, struct retread_error *error)
{
    const struct retread_stretch *stretch = retread_recording_stretch(listing->recording, index);
    int32_t tid = retread_recording_turn(listing->recording, index, 0).tid;
    struct cursor cursor = { stretch,
                             .phase = stretch->start == RETREAD_STRETCH_SNAPSHOT ? SEEKING : BEFORE_PSB };

    if (stretch->cpu >= 0)
        sprintf(cursor.label, "%u/cpu%d  ", stretch->stream, stretch->cpu);
    else if (tid >= 0)
        sprintf(cursor.label, "%u/tid%d  ", stretch->stream, tid);
    else
        sprintf(cursor.label, "%u  ", stretch->stream);
    /* A loss comes with an empty stretch for each thread that ran during it, and is told once. */
    const struct retread_stretch *before =
        index ? retread_recording_stretch(listing->recording, index - 1) : NULL;
    if (stretch->start == RETREAD_STRETCH_LOST && !(before && before->stream == stretch->stream &&
                                                    !before->size && before->start == RETREAD_STRETCH_LOST))
        report(listing, &cursor, "trace was lost here; record with a larger buffer");
    while (cursor.next < stretch->size && !ferror(listing->output)) {
        if (list_window(listing, index, &cursor, error))
            return error->code;
        cli_progress(NULL, listing->done + cursor.next, listing->total);
    }
    listing->done += stretch->size;
    return RETREAD_OK;
}

static int write_listing(FILE *output, void *context)
{
    struct listing *listing = context;
    enum retread_status status = RETREAD_OK;
    struct retread_error error;

    listing->output = output;
    for (size_t i = 0; !status && retread_recording_stretch(listing->recording, i); i++)
        status = list_stretch(listing, i, &error);
    flush_text(listing);
    cli_progress_end();
    if (status)
        return cli_fail(&error);
    for (int type = 0; type < PACKET_TYPES; type++)
        if (listing->counts[type])
            fprintf(output, "%s %" PRIu64 "\n", retread_packet_name(type), listing->counts[type]);
    if (listing->problems > MOST_MESSAGES)
        cli_note("%" PRIu64 " more damaged places are not listed", listing->problems - MOST_MESSAGES);
    bool is_damaged = listing->problems || retread_recording_warning(listing->recording, 0);
    return is_strict && is_damaged ? CLI_GAPS : CLI_DONE;
}

static int run(int operand_count, char **operands)
{
    static struct listing listing;
    const struct retread_stretch *stretch;

    int status = cli_open_input(operand_count, operands, &listing.recording);
    if (status != CLI_DONE)
        return status;
    for (size_t i = 0; (stretch = retread_recording_stretch(listing.recording, i)); i++)
        listing.total += stretch->size;
    status = cli_require_trace(listing.recording) ?: cli_with_output(write_listing, &listing);
    retread_recording_close(listing.recording);
    return status;
}

static const struct cli_option options[] = {
    { "count", NULL, cli_flag, &counts_only, "print only NAME COUNT for each kind of packet" },
    { "strict", NULL, cli_flag, &is_strict, "exit with status 3 if trace is damaged or lost" },
    { "jobs", "N", cli_number, &unused_jobs, "accepted as elsewhere; packets are read by one thread" },
    { 0 },
};

const struct cli_command cli_command_packets = {
    .name = "packets",
    .summary = "list or count the PT packets of a recording",
    .operands = "[INPUT]",
    .description =
        "Lists each packet with its stream, its offset in that stream, its name and its payload. Addresses\n"
        "are shown in full. TNT bits are listed oldest first, as t for taken and n for not taken. After\n"
        "damage, the list continues at the next PSB. The program's binaries are not needed.",
    .examples = "retread packets | less\n"
                "retread packets --count trace.pt\n"
                "perf record -e intel_pt//u -o - ls | retread packets -\n",
    .options = { options, cli_output_options, cli_input_options },
    .run = run,
};
