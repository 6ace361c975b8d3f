#include "differences.h"

#include <retread/instruction.h>

#include "base/util.h"
#include "scripts.h"

#include <stdlib.h>
#include <string.h>

/* The order of packets, from Intel's manual. The system's library reads them, so that ours has no say. */
struct order {
    bool is_known, tracing, in_psb, psb_has_fup, psb_has_mode, after_overflow;
    bool needs_fup, fup_starts_branch, needs_target, has_mode;
    bool is_broken;
    bool ends_in_event, ends_in_blind_disable; /* of the last packet that bears on the flow */
};

static bool follow_psb(struct order *order, const struct pt_packet *packet)
{
    bool is_mode = packet->type == ppt_mode && packet->payload.mode.leaf == pt_mol_exec;
    bool repeats = (is_mode && order->psb_has_mode) || (packet->type == ppt_fup && order->psb_has_fup);

    order->psb_has_mode |= is_mode;
    order->psb_has_fup |= packet->type == ppt_fup;
    if (packet->type != ppt_psbend)
        return !repeats;

    bool agrees = !order->is_known || order->tracing == order->psb_has_fup;
    *order = (struct order){ .is_known = true, .tracing = order->psb_has_fup };
    return agrees;
}

static bool follow_fup(struct order *order)
{
    bool fits = !order->needs_target && !order->has_mode;

    if (order->after_overflow) {
        order->tracing = true;
    } else if (order->needs_fup) {
        order->needs_target = order->fup_starts_branch;
    } else {
        order->needs_target = true;
        fits &= order->tracing;
    }
    order->needs_fup = order->fup_starts_branch = false;
    return fits;
}

static bool follow_target(struct order *order, enum pt_packet_type type)
{
    bool fits = !order->needs_fup && order->tracing == (type != ppt_tip_pge) &&
                !(order->has_mode && type == ppt_tip_pgd);

    order->tracing = type != ppt_tip_pgd;
    order->needs_target = order->has_mode = false;
    return fits;
}

static bool has_address(const struct pt_packet *packet)
{
    return packet->payload.ip.ipc != pt_ipc_suppressed;
}

/* Returns whether the packet may come now. */
static bool follow(struct order *order, const struct pt_packet *packet)
{
    bool is_idle = !order->needs_fup && !order->needs_target && !(order->has_mode && order->tracing);

    switch (packet->type) {
    case ppt_fup: return has_address(packet) && follow_fup(order);
    case ppt_tip:
    case ppt_tip_pge: return has_address(packet) && follow_target(order, packet->type);
    case ppt_tip_pgd: return follow_target(order, packet->type);
    case ppt_tnt_8:
    case ppt_tnt_64: return is_idle && order->tracing;
    case ppt_pip:
    case ppt_vmcs: return !order->needs_fup;
    case ppt_stop: return is_idle && !order->tracing;
    case ppt_psb: order->in_psb = true; break;
    case ppt_ptw: order->needs_fup = packet->payload.ptw.ip; break;
    case ppt_exstop: order->needs_fup = packet->payload.exstop.ip; break;
    case ppt_ovf: *order = (struct order){ .is_known = true }; return true;
    case ppt_mode:
        if (packet->payload.mode.leaf == pt_mol_exec) {
            order->has_mode = true;
            return !order->needs_fup;
        }
        order->needs_fup = order->tracing;
        order->fup_starts_branch = order->tracing && packet->payload.mode.bits.tsx.abrt;
        break;
    default: break;
    }
    return is_idle;
}

static bool is_beside_flow(enum pt_packet_type type)
{
    return type == ppt_pad || type == ppt_tsc || type == ppt_tma || type == ppt_mtc || type == ppt_cyc ||
           type == ppt_cbr || type == ppt_mnt || type == ppt_unknown;
}

/* Follows the packets that start before `end`. */
static struct order read_order(const struct sample *sample, uint64_t psb, uint64_t end)
{
    const struct library *pt = system_library();
    struct pt_config config = sample->config;
    struct order order = { 0 };
    struct pt_packet packet;

    config.begin = (uint8_t *)sample->trace;
    config.end = config.begin + sample->trace_size;
    config.decode.callback = skip_unknown;
    struct pt_packet_decoder *decoder = pt->pkt_alloc_decoder(&config);
    pt->pkt_sync_set(decoder, psb);
    for (int size;
         psb < end && !order.is_broken && (size = pt->pkt_next(decoder, &packet, sizeof packet)) > 0;
         psb += size) {
        if (is_beside_flow(packet.type))
            continue;
        bool is_plain = packet.type == ppt_tnt_8 || packet.type == ppt_tnt_64 ||
                        (packet.type == ppt_tip && !order.needs_target && !order.has_mode);
        bool stays_in_psb = order.in_psb && packet.type != ppt_ovf;
        order.is_broken = !(stays_in_psb ? follow_psb(&order, &packet) : follow(&order, &packet));
        order.after_overflow = packet.type == ppt_ovf;
        order.ends_in_event = !is_plain;
        order.ends_in_blind_disable = packet.type == ppt_tip_pgd && !has_address(&packet);
    }
    pt->pkt_free_decoder(decoder);
    return order;
}

bool has_misordered_packets(const struct sample *sample, uint64_t psb, uint64_t last)
{
    return read_order(sample, psb, last + 1).is_broken;
}

/* The number after the first `name` in a transcript. */
static uint64_t number_after(const char *text, const char *name)
{
    const char *found = strstr(text, name);
    return found ? strtoull(found + strlen(name), NULL, 16) : 0;
}

static bool line_has(const char *line, const char *text)
{
    return memmem(line, strcspn(line, "\n"), text, strlen(text));
}

static bool fails_with(const char *line, enum pt_error_code code)
{
    return line_has(line, system_library()->errstr(code));
}

/* Of the line's instruction, or of the first in its block; 0 for another line. */
static uint64_t address_in(const char *line)
{
    if (!line_has(line, "_next = "))
        return 0;

    const char *result = strstr(line, " = ") + strlen(" = ");
    return number_after(*result == '<' ? strchr(result, '>') : result, " ");
}

static bool shows_invalid_code(const struct sample *sample, const char *line)
{
    uint64_t offset = address_in(line) - sample->address;
    char text[256];

    return offset < sample->code_size &&
           (retread_disassemble(sample->code + offset, sample->code_size - offset, 0,
                                number_after(line, " mode "), RETREAD_SYNTAX_INTEL, text, sizeof text,
                                NULL) ||
            !strncmp(text, ".byte", strlen(".byte")));
}

/* Whether the last instruction in the transcript, up to `end`, is a near return. */
static bool ends_in_return(const struct sample *sample, const char *transcript, const char *end)
{
    uint64_t last = 0;

    for (const char *line = transcript; line < end; line = strchr(line, '\n') + 1)
        if (address_in(line))
            last = line_has(line, "blk_next") ? number_after(line, "-") : address_in(line);
    return last - sample->address < sample->code_size && sample->kinds[last - sample->address] == RETURN;
}

/* Whether the line shows a PWRE, and the trace has one with the hardware flag where perf reads it. */
static bool shows_perf_hardware_flag(const struct sample *sample, const char *line)
{
    _Static_assert(ppt_pwre == 0x18, "as the line shows it");
    if (!line_has(line, " pwre ") && !line_has(line, "pkt_next = 4 18"))
        return false;
    for (const uint8_t *at = sample->trace; at + 2 < sample->trace + sample->trace_size; at++)
        if (at[0] == 0x02 && at[1] == 0x22 && at[2] & 0x80)
            return true;
    return false;
}

const char *explain_difference(const struct sample *sample, const char *ours, const char *theirs)
{
    size_t line = first_difference(ours, theirs);
    const char *our_line = ours + line, *their_line = theirs + line;
    uint64_t psb = number_after(our_line, "sync 0:"), offset = number_after(our_line, "offset 0:");
    struct order order = read_order(sample, psb, offset);
    bool we_refuse = fails_with(our_line, pte_bad_query), they_refuse = fails_with(their_line, pte_bad_query);

    if (shows_perf_hardware_flag(sample, our_line))
        return "A PWRE with bit 7 set";
    if (line_has(our_line, "pkt_"))
        return NULL;
    if (has_misordered_packets(sample, psb, RT_MAX(offset, number_after(their_line, "offset 0:"))))
        return "Packets in an order that no processor writes";
    if (line_has(our_line, "qry_"))
        return NULL;
    if (fails_with(our_line, pte_bad_insn) || shows_invalid_code(sample, our_line))
        return "Bytes that are no valid instruction";
    if (fails_with(our_line, pte_retstack_empty) ||
        (address_in(our_line) != address_in(their_line) && ends_in_return(sample, ours, our_line)))
        return "The return stack";
    if (line_has(our_line, "_event") && (we_refuse || they_refuse) && order.ends_in_event)
        return "Another event where a far branch needs its TIP";
    if (we_refuse && order.ends_in_event)
        return "An event whose address the code does not reach";
    if (line_has(our_line, "insn_next") && they_refuse && order.ends_in_blind_disable)
        return "A TIP.PGD without an address at a near branch";
    return NULL;
}
