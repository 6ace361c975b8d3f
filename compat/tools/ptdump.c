/* ptdump: one line for each packet, with the time, address and mode that the packets add up to. */
#include "names.h"
#include "ptdump_packet.h"
#include "sideband.h"
#include "trace_options.h"

#include <stdio.h>

static struct {
    bool no_sync, quiet, no_pad, no_timing, no_cyc, no_offset, raw, last_ip, exec_mode;
    bool time, ratio, deltas, no_calibration, no_wall_clock, keep_calibration;
} settings;

struct dump {
    struct tool_file trace;
    uint64_t offset, last_psb, last_ip;
    unsigned bip_bytes;
    bool in_psb, knows_ip;
    struct rt_clock clock;
    uint64_t shown_tsc, shown_ratio;
};

static void diagnose(const struct dump *dump, const char *activity, const char *cause)
{
    printf("[%lx: %s: %s]\n", dump->offset, activity, cause);
}

static void diagnose_clock(const struct dump *dump, const char *activity, enum rt_clock_result result)
{
    static const enum compat_error errors[] = { [RT_CLOCK_UNCONFIGURED] = COMPAT_BAD_CONFIG,
                                                [RT_CLOCK_MISPLACED] = COMPAT_BAD_CONTEXT,
                                                [RT_CLOCK_BAD_PACKET] = COMPAT_BAD_PACKET };

    if (result != RT_CLOCK_OK && (settings.time || settings.ratio))
        diagnose(dump, activity,
                 result == RT_CLOCK_UNCALIBRATED ? "no calibration" : compat_error_text(errors[result]));
}

static void show_unavailable(const struct dump *dump, struct column *remark)
{
    diagnose(dump, "error printing time", compat_error_text(COMPAT_NO_TIME));
    column_add(remark, "<unavailable>");
}

static void show_time(struct dump *dump, struct column *remark)
{
    uint64_t tsc = dump->clock.tsc, earlier = dump->shown_tsc;

    column_add(remark, "tsc  ");
    if (!dump->clock.has_tsc && !settings.no_wall_clock) {
        show_unavailable(dump, remark);
        return;
    }
    if (settings.deltas)
        column_add(remark, "%c%lx", tsc < earlier ? '-' : '+', tsc < earlier ? earlier - tsc : tsc - earlier);
    else
        column_add(remark, "%016lx", tsc);
    dump->shown_tsc = tsc;
}

static void show_ratio(struct dump *dump, struct column *remark)
{
    const double one = 1 << RT_RATIO_FRACTION_BITS;
    uint64_t ratio = dump->clock.calibration.ratio;

    column_add(remark, "%sfcr  ", remark->length ? "  " : "");
    if (!dump->clock.calibration.known) {
        show_unavailable(dump, remark);
        return;
    }
    if (settings.deltas)
        column_add(remark, "%+.3f", ((double)ratio - (double)dump->shown_ratio) / one);
    else
        column_add(remark, "%.3f", (double)ratio / one);
    dump->shown_ratio = ratio;
}

static void track_time(struct dump *dump, const struct retread_packet *packet, struct column *remark)
{
    struct rt_calibration *calibration = &dump->clock.calibration;
    bool is_cyc = packet->type == RETREAD_PACKET_CYC;

    if (!settings.no_calibration) {
        diagnose_clock(dump, "error calibrating time",
                       rt_clock_calibrate(calibration, &traced_processor, packet, dump->in_psb));
        if (is_cyc && !calibration->known && (settings.time || settings.ratio))
            diagnose(dump, "calibration error", compat_error_text(COMPAT_NO_TIME));
    }
    diagnose_clock(dump, "error updating time", rt_clock_advance(&dump->clock, &traced_processor, packet));

    while (sideband_next(dump->clock.tsc))
        continue;
    if (settings.time && packet->type != RETREAD_PACKET_CBR)
        show_time(dump, remark);
    if (settings.ratio && !is_cyc)
        show_ratio(dump, remark);
}

static void track_address(struct dump *dump, const struct retread_packet *packet, struct column *remark)
{
    unsigned compression = packet->ip.compression;

    dump->last_ip = retread_packet_address(packet, dump->last_ip);
    dump->knows_ip |= compression == RETREAD_IP_SIGNED48 || compression == RETREAD_IP_FULL;
    if (settings.last_ip && compression && dump->knows_ip)
        column_add(remark, "ip   %016lx", dump->last_ip);
    else if (settings.last_ip)
        column_add(remark, "ip   %s", compression ? "<unavailable>" : "<suppressed>");
}

/* Returns whether the packet is shown. */
static bool track(struct dump *dump, const struct retread_packet *packet, struct column *remark)
{
    switch (packet->type) {
    case RETREAD_PACKET_PAD: return !settings.no_pad;
    case RETREAD_PACKET_PSB:
        dump->last_psb = dump->offset;
        dump->last_ip = 0;
        dump->in_psb = dump->knows_ip = true;
        rt_clock_calibrate(&dump->clock.calibration, &traced_processor, packet, true);
        break;
    case RETREAD_PACKET_OVF:
        rt_clock_overflow(&dump->clock.calibration, settings.keep_calibration); /* fall through */
    case RETREAD_PACKET_PSBEND: dump->in_psb = false; break;
    case RETREAD_PACKET_TIP:
    case RETREAD_PACKET_TIP_PGE:
    case RETREAD_PACKET_TIP_PGD:
    case RETREAD_PACKET_FUP: track_address(dump, packet, remark); break;
    case RETREAD_PACKET_MODE_EXEC:
        if (settings.exec_mode)
            column_add(remark, "em   %s", mode_name(rt_mode_of(packet)));
        break;
    case RETREAD_PACKET_CYC:
        if (settings.no_cyc)
            return false; /* fall through */
    case RETREAD_PACKET_TSC:
    case RETREAD_PACKET_TMA:
    case RETREAD_PACKET_MTC:
    case RETREAD_PACKET_CBR: track_time(dump, packet, remark); return !settings.no_timing;
    default: break;
    }
    return true;
}

static void dump_packet(struct dump *dump, const struct retread_packet *packet)
{
    enum { NAME_WIDTH = 9, PAYLOAD_WIDTH = 19 };
    struct column payload = { 0 }, remark = { 0 };

    if (!track(dump, packet, &remark) || settings.quiet)
        return;
    describe_packet(packet, &payload, &remark);
    if (!settings.no_offset)
        printf("%016lx  ", dump->offset);
    if (settings.raw) {
        struct column bytes = { 0 };
        for (size_t i = 0; i < packet->size; i++)
            column_add(&bytes, "%02x", dump->trace.bytes[dump->offset + i]);
        printf("%-*s  ", 2 * RETREAD_PACKET_MAX_SIZE, bytes.text);
    }

    const char *name =
        packet->type == RETREAD_PACKET_UNKNOWN ? "<invalid>" : retread_packet_name(packet->type);
    if (remark.length)
        printf("%-*s  %-*s  %s\n", NAME_WIDTH, name, PAYLOAD_WIDTH, payload.text, remark.text);
    else if (payload.length)
        printf("%-*s  %s\n", NAME_WIDTH, name, payload.text);
    else
        puts(name);
}

static void recover(struct dump *dump, enum retread_status status)
{
    if (status == RETREAD_ERR_TRUNCATED)
        tool_note("%s: the trace ends within the packet at offset 0x%lx", dump->trace.path, dump->offset);
    else
        diagnose(dump, "error decoding packet", compat_error_text(compat_error_of_packet(status)));
    dump->offset = psb_after_error(&dump->trace, dump->last_psb, dump->offset);
    dump->clock = (struct rt_clock){ 0 };
    dump->bip_bytes = 0;
}

static void dump_trace(struct dump *dump)
{
    while (dump->offset < dump->trace.size) {
        const uint8_t *bytes = dump->trace.bytes + dump->offset;
        size_t available = dump->trace.size - dump->offset;
        struct retread_packet packet;
        enum retread_status status = rt_packet_parse(bytes, available, dump->bip_bytes, &packet);

        status = rt_packet_repair(traced_processor.errata, bytes, available, &packet, status);
        if (status != RETREAD_OK) {
            recover(dump, status);
            continue;
        }
        dump_packet(dump, &packet);
        dump->offset += packet.size;
        dump->bip_bytes = rt_packet_bip_bytes(&packet, dump->bip_bytes);
    }
}

static const struct tool_option options[] = {
    { "no-sync", NULL, tool_set, &settings.no_sync, "start at the first byte, not at the first PSB" },
    { "quiet", NULL, tool_set, &settings.quiet, "show only errors" },
    { "no-pad", NULL, tool_set, &settings.no_pad, "do not show PAD" },
    { "no-timing", NULL, tool_set, &settings.no_timing, "do not show TSC, TMA, MTC, CYC and CBR" },
    { "no-cyc", NULL, tool_set, &settings.no_cyc, "neither show CYC nor count it" },
    { "no-offset", NULL, tool_set, &settings.no_offset, "do not show offsets" },
    { "raw", NULL, tool_set, &settings.raw, "show each packet's bytes" },
    { "lastip", NULL, tool_set, &settings.last_ip, "show whole addresses" },
    { "exec-mode", NULL, tool_set, &settings.exec_mode, "show the mode that MODE.Exec sets" },
    { "time", NULL, tool_set, &settings.time, "show the TSC at each timing packet" },
    { "tcal", NULL, tool_set, &settings.ratio, "show the TSC ticks for a cycle" },
    { "time-delta", NULL, tool_set, &settings.deltas, "show both as changes" },
    { "no-tcal", NULL, tool_set, &settings.no_calibration, "do not work out the ticks for a cycle" },
    { "no-wall-clock", NULL, tool_set, &settings.no_wall_clock, "count time from 0 until a TSC comes" },
    { "keep-tcal-on-ovf", NULL, tool_set, &settings.keep_calibration, "keep the ticks for a cycle at OVF" },
    { 0 },
};

static const struct tool ptdump = {
    .operand = "FILE[:FROM[-TO]]",
    .description = "Prints the packets of a raw Intel PT trace, and perf's sideband records among them.",
    .examples = "  ptdump --no-pad --lastip loop.pt\n"
                "  ptdump --time --time-delta --nom-freq 24 loop.pt:0x1000-0x2000\n"
                "  ptdump --sb:time --pevent:sample-type 0x6 --pevent:primary cpu0.sb cpu0.pt\n",
    .options = { options, cpu_options, clock_options, sideband_options },
};

int main(int argc, char **argv)
{
    struct dump dump = { .trace = tool_open_range(tool_start(&ptdump, argc, argv)) };

    sideband_settings.compact = !settings.quiet;
    sideband_settings.verbose &= !settings.quiet;
    if (cpu_is_unknown())
        diagnose(&dump, "failed to determine errata", compat_error_text(COMPAT_BAD_CPU));

    uint64_t start = settings.no_sync ? 0 : rt_psb_next(dump.trace.bytes, dump.trace.size, 0);
    if (start == dump.trace.size && !settings.no_sync) {
        diagnose(&dump, "sync error", compat_error_text(COMPAT_EOS));
        tool_fail("%s holds no PSB: it is no raw trace, or needs --no-sync", dump.trace.path);
    }
    dump.offset = start;
    dump_trace(&dump);
    while (sideband_next(UINT64_MAX))
        continue;
    return tool_finish();
}
