/* The @pt directives: one for each packet. */
#include "packet/packet.h"
#include "ptt/compiler.h"

typedef void argument_reader(struct rt_compiler *compiler, struct retread_packet *packet);

static uint64_t low_bits(uint64_t value, unsigned bits)
{
    return bits < 64 ? value & ((1ULL << bits) - 1) : value;
}

/* ", KEYWORD", if it is there. */
static bool read_option(struct rt_scanner *scanner, const char *keyword)
{
    if (!rt_scan_accept(scanner, ','))
        return false;
    rt_scan_choice(scanner, keyword);
    return true;
}

static void read_outcomes(struct rt_compiler *compiler, struct retread_packet *packet)
{
    struct rt_scanner *scanner = &compiler->scanner;
    bool is_short = packet->type == RETREAD_PACKET_TNT8;
    unsigned most = is_short ? 6 : 47;

    while (!rt_scan_done(scanner)) {
        const char *place = scanner->at++;
        char outcome = *place | 0x20;
        if (*place == '.')
            continue;
        if (outcome != 't' && outcome != 'n')
            rt_scan_fail(scanner, place, "unknown character '%c': an outcome is t (taken) or n (not)",
                         *place);
        if (++packet->tnt.count > most)
            rt_scan_fail(scanner, place, "too many outcomes: the packet holds %u; %s", most,
                         is_short ? "use tnt64 or a second one" : "use a second one");
        packet->tnt.bits = packet->tnt.bits << 1 | (outcome == 't');
    }
    if (!packet->tnt.count)
        rt_scan_fail(scanner, scanner->at, "no argument: expected 1 to %u outcomes, each t or n", most);
}

static unsigned read_compression(struct rt_scanner *scanner)
{
    struct rt_text_span word = rt_scan_word(scanner, "_");
    if (word.start == scanner->end)
        rt_scan_fail(scanner, word.start, "missing compression: write IPC: ADDRESS, as in 3: %%start");
    scanner->at = word.start;

    struct rt_scanner attempt = *scanner;
    attempt.error = NULL;
    unsigned compression = rt_scan_integer(&attempt, 3, "");
    scanner->at = attempt.at;
    if (attempt.status || rt_ip_bytes(compression) < 0)
        rt_scan_fail(scanner, word.start, "bad compression '%.*s': use 0, 1, 2, 3, 4 or 6",
                     RT_SPAN_ARGUMENTS(word));
    return scanner->status ? RETREAD_IP_NONE : compression;
}

static void read_address(struct rt_compiler *compiler, struct retread_packet *packet)
{
    struct rt_scanner *scanner = &compiler->scanner;
    bool compression_first = memchr(scanner->at, ':', scanner->end - scanner->at);

    if (compression_first) {
        if (*rt_scan_place(scanner) == ':')
            rt_scan_fail(scanner, scanner->at, "missing compression: put 0, 1, 2, 3, 4 or 6 before the ':'");
        packet->ip.compression = read_compression(scanner);
        rt_scan_expect(scanner, ':', "the address");
    }
    const char *place = rt_scan_place(scanner);
    uint64_t address = rt_scan_value(scanner, &compiler->result->labels, 64, "the address");
    if (!compression_first) {
        rt_scan_accept(scanner, ',');
        packet->ip.compression = read_compression(scanner);
    }

    unsigned bits = 8 * rt_ip_bytes(packet->ip.compression);
    packet->ip.bits = low_bits(address, bits);
    compiler->last_address = retread_packet_address(packet, compiler->last_address);
    bool may_cut = !bits || *place == '%';
    if (!may_cut && address != packet->ip.bits && address != compiler->last_address)
        rt_scan_fail(scanner, place,
                     "integer too big: compression %u keeps %u bits, so 0x%lx would be read as 0x%lx",
                     packet->ip.compression, bits, address, compiler->last_address);
}

static void read_exec(struct rt_compiler *compiler, struct retread_packet *packet)
{
    unsigned mode = rt_scan_choice(&compiler->scanner, "16bit|32bit|64bit");
    packet->exec.cs_d = mode == 1;
    packet->exec.cs_l = mode == 2;
    packet->exec.interrupts = read_option(&compiler->scanner, "if");
}

static void read_tsx(struct rt_compiler *compiler, struct retread_packet *packet)
{
    unsigned state = rt_scan_choice(&compiler->scanner, "begin|abort|commit");
    packet->tsx.in_transaction = state == 0;
    packet->tsx.aborted = state == 1;
}

static void read_byte(struct rt_compiler *compiler, struct retread_packet *packet)
{
    packet->value = rt_scan_integer(&compiler->scanner, 8, "the payload");
}

static void read_quad(struct rt_compiler *compiler, struct retread_packet *packet)
{
    packet->value = rt_scan_integer(&compiler->scanner, 64, "the payload");
}

/* TSC, VMCS and PIP take a whole register, and keep the bits that the processor would. */
static void read_tsc(struct rt_compiler *compiler, struct retread_packet *packet)
{
    packet->value = low_bits(rt_scan_integer(&compiler->scanner, 64, "the time stamp"), 56);
}

static void read_vmcs(struct rt_compiler *compiler, struct retread_packet *packet)
{
    packet->value = low_bits(rt_scan_integer(&compiler->scanner, 64, "the address"), 52) & ~0xfffULL;
}

static void read_pip(struct rt_compiler *compiler, struct retread_packet *packet)
{
    packet->pip.cr3 = low_bits(rt_scan_integer(&compiler->scanner, 64, "CR3"), 52) & ~0x1fULL;
    packet->pip.non_root = read_option(&compiler->scanner, "nr");
}

static uint64_t read_after(struct rt_scanner *scanner, char separator, unsigned bits, const char *what)
{
    rt_scan_expect(scanner, separator, what);
    return rt_scan_integer(scanner, bits, what);
}

static void read_tma(struct rt_compiler *compiler, struct retread_packet *packet)
{
    packet->tma.ctc = rt_scan_integer(&compiler->scanner, 16, "the crystal clock");
    packet->tma.fast_counter = read_after(&compiler->scanner, ',', 9, "the fast counter");
}

static void read_fup_flag(struct rt_compiler *compiler, struct retread_packet *packet)
{
    packet->fup_follows = !rt_scan_done(&compiler->scanner);
    if (packet->fup_follows)
        rt_scan_choice(&compiler->scanner, "ip");
}

static void read_mwait(struct rt_compiler *compiler, struct retread_packet *packet)
{
    packet->mwait.hints = rt_scan_integer(&compiler->scanner, 32, "the hint");
    packet->mwait.extensions = read_after(&compiler->scanner, ',', 32, "the extension");
}

/* Packets count C-states as MWAIT does: 0 is C1, and 15 is C0. */
static uint8_t encode_c_state(uint64_t number)
{
    return (number - 1) & 15;
}

static uint8_t read_c_state(struct rt_scanner *scanner)
{
    if (!rt_scan_accept(scanner, 'c') && !rt_scan_accept(scanner, 'C'))
        rt_scan_fail(scanner, scanner->at, "expected a C-state, such as c1");
    return encode_c_state(rt_scan_integer(scanner, 4, "the C-state"));
}

static void read_pwre(struct rt_compiler *compiler, struct retread_packet *packet)
{
    struct rt_scanner *scanner = &compiler->scanner;
    packet->pwre.state = read_c_state(scanner);
    packet->pwre.sub_state =
        encode_c_state(rt_scan_accept(scanner, '.') ? rt_scan_integer(scanner, 4, "the sub-state") : 0);
    packet->pwre.hardware = read_option(scanner, "hw");
}

static void read_pwrx(struct rt_compiler *compiler, struct retread_packet *packet)
{
    static const uint8_t reasons[] = { RETREAD_WAKE_INTERRUPT, RETREAD_WAKE_STORE, RETREAD_WAKE_HARDWARE };
    struct rt_scanner *scanner = &compiler->scanner;

    packet->pwrx.wake = reasons[rt_scan_choice(scanner, "int|st|hw")];
    rt_scan_expect(scanner, ':', "the last C-state");
    packet->pwrx.last = read_c_state(scanner);
    rt_scan_expect(scanner, ',', "the deepest C-state");
    packet->pwrx.deepest = read_c_state(scanner);
}

static void read_ptw(struct rt_compiler *compiler, struct retread_packet *packet)
{
    struct rt_scanner *scanner = &compiler->scanner;
    packet->ptw.bytes = 4 << rt_scan_integer(scanner, 1, "the size code");
    packet->ptw.payload = read_after(scanner, ':', 8 * packet->ptw.bytes, "the payload");
    packet->fup_follows = read_option(scanner, "ip");
}

static void read_cfe(struct rt_compiler *compiler, struct retread_packet *packet)
{
    struct rt_scanner *scanner = &compiler->scanner;
    packet->cfe.type = rt_scan_integer(scanner, 5, "the type");
    if (rt_scan_accept(scanner, ':'))
        packet->cfe.vector = rt_scan_integer(scanner, 8, "the vector");
    packet->fup_follows = read_option(scanner, "ip");
}

static void read_evd(struct rt_compiler *compiler, struct retread_packet *packet)
{
    packet->evd.type = rt_scan_integer(&compiler->scanner, 6, "the type");
    packet->evd.payload = read_after(&compiler->scanner, ':', 64, "the payload");
}

static void read_trig(struct rt_compiler *compiler, struct retread_packet *packet)
{
    struct rt_scanner *scanner = &compiler->scanner;
    packet->trig.triggers = rt_scan_integer(scanner, 8, "the trigger vector");
    while (rt_scan_accept(scanner, ',')) {
        switch (rt_scan_choice(scanner, "ip|mult|icnt")) {
        case 0: packet->fup_follows = true; break;
        case 1: packet->trig.multiple = true; break;
        default:
            packet->trig.counted = true;
            packet->trig.instructions = read_after(scanner, ':', 16, "the instruction count");
        }
    }
}

static void read_bbp(struct rt_compiler *compiler, struct retread_packet *packet)
{
    packet->bbp.type = rt_scan_integer(&compiler->scanner, 5, "the type");
    rt_scan_expect(&compiler->scanner, ',', "the size of an item");
    packet->bbp.item_bytes = 4 << rt_scan_choice(&compiler->scanner, "4|8");
}

static void read_bip(struct rt_compiler *compiler, struct retread_packet *packet)
{
    struct rt_scanner *scanner = &compiler->scanner;
    if (!compiler->bip_bytes)
        rt_scan_fail(scanner, scanner->at, "no block is open: put bbp(TYPE, SIZE) first");
    packet->bip.bytes = compiler->bip_bytes;
    packet->bip.id = rt_scan_integer(scanner, 5, "the id");
    packet->bip.payload = read_after(scanner, ':', 8 * packet->bip.bytes, "the payload");
}

static const struct directive {
    const char *name;
    enum retread_packet_type type;
    argument_reader *read; /* NULL if it takes no arguments */
} directives[] = {
    { "pad", RETREAD_PACKET_PAD },
    { "psb", RETREAD_PACKET_PSB },
    { "psbend", RETREAD_PACKET_PSBEND },
    { "ovf", RETREAD_PACKET_OVF },
    { "stop", RETREAD_PACKET_STOP },
    { "tnt", RETREAD_PACKET_TNT8, read_outcomes },
    { "tnt64", RETREAD_PACKET_TNT64, read_outcomes },
    { "tip", RETREAD_PACKET_TIP, read_address },
    { "tip.pge", RETREAD_PACKET_TIP_PGE, read_address },
    { "tip.pgd", RETREAD_PACKET_TIP_PGD, read_address },
    { "fup", RETREAD_PACKET_FUP, read_address },
    { "mode.exec", RETREAD_PACKET_MODE_EXEC, read_exec },
    { "mode.tsx", RETREAD_PACKET_MODE_TSX, read_tsx },
    { "tsc", RETREAD_PACKET_TSC, read_tsc },
    { "mtc", RETREAD_PACKET_MTC, read_byte },
    { "cyc", RETREAD_PACKET_CYC, read_quad },
    { "tma", RETREAD_PACKET_TMA, read_tma },
    { "cbr", RETREAD_PACKET_CBR, read_byte },
    { "pip", RETREAD_PACKET_PIP, read_pip },
    { "vmcs", RETREAD_PACKET_VMCS, read_vmcs },
    { "mnt", RETREAD_PACKET_MNT, read_quad },
    { "ptw", RETREAD_PACKET_PTW, read_ptw },
    { "exstop", RETREAD_PACKET_EXSTOP, read_fup_flag },
    { "mwait", RETREAD_PACKET_MWAIT, read_mwait },
    { "pwre", RETREAD_PACKET_PWRE, read_pwre },
    { "pwrx", RETREAD_PACKET_PWRX, read_pwrx },
    { "cfe", RETREAD_PACKET_CFE, read_cfe },
    { "evd", RETREAD_PACKET_EVD, read_evd },
    { "trig", RETREAD_PACKET_TRIG, read_trig },
    { "bbp", RETREAD_PACKET_BBP, read_bbp },
    { "bip", RETREAD_PACKET_BIP, read_bip },
    { "bep", RETREAD_PACKET_BEP, read_fup_flag },
};

static void compile_packet(struct rt_compiler *compiler, const struct directive *directive)
{
    struct retread_packet packet = { .type = directive->type, .reserved = { 0, 0 } };
    uint8_t bytes[RETREAD_PACKET_MAX_SIZE];

    if (directive->read)
        directive->read(compiler, &packet);
    if (compiler->scanner.status)
        return;
    if (packet.type == RETREAD_PACKET_PSB)
        compiler->last_address = 0;
    compiler->bip_bytes = rt_packet_bip_bytes(&packet, compiler->bip_bytes);
    rt_ptt_append(compiler, &compiler->result->files[RETREAD_COMPILED_TRACE], bytes,
                  rt_packet_encode(&packet, bytes));
}

bool rt_ptt_raw_directive(struct rt_compiler *compiler, struct rt_text_span name, struct rt_ptt_file *file)
{
    static const char *const names[] = { "raw-8", "raw-16", "raw-32", "raw-64" };

    for (size_t i = 0; i < RT_COUNT(names); i++) {
        if (rt_span_is(name, names[i])) {
            uint64_t value =
                rt_scan_value(&compiler->scanner, &compiler->result->labels, 8 << i, "the value");
            rt_ptt_append(compiler, file, &value, 1U << i);
            return true;
        }
    }
    return false;
}

bool rt_ptt_packet_directive(struct rt_compiler *compiler, struct rt_text_span name)
{
    for (size_t i = 0; i < RT_COUNT(directives); i++) {
        if (rt_span_is(name, directives[i].name)) {
            compile_packet(compiler, &directives[i]);
            return true;
        }
    }
    return rt_ptt_raw_directive(compiler, name, &compiler->result->files[RETREAD_COMPILED_TRACE]);
}
