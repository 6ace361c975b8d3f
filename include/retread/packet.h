/* Intel PT packets: reading, writing and finding them. */
#ifndef RETREAD_PACKET_H
#define RETREAD_PACKET_H

#include <retread/base.h>

enum retread_packet_type {
    RETREAD_PACKET_UNKNOWN, /* sized by the reader's callback */
    RETREAD_PACKET_PAD,
    RETREAD_PACKET_TNT8,
    RETREAD_PACKET_TNT64,
    RETREAD_PACKET_TIP,
    RETREAD_PACKET_TIP_PGE,
    RETREAD_PACKET_TIP_PGD,
    RETREAD_PACKET_FUP,
    RETREAD_PACKET_MODE_EXEC,
    RETREAD_PACKET_MODE_TSX,
    RETREAD_PACKET_TSC,
    RETREAD_PACKET_MTC,
    RETREAD_PACKET_CYC,
    RETREAD_PACKET_TMA,
    RETREAD_PACKET_CBR,
    RETREAD_PACKET_PSB,
    RETREAD_PACKET_PSBEND,
    RETREAD_PACKET_OVF,
    RETREAD_PACKET_STOP,
    RETREAD_PACKET_PIP,
    RETREAD_PACKET_VMCS,
    RETREAD_PACKET_MNT,
    RETREAD_PACKET_PTW,
    RETREAD_PACKET_EXSTOP,
    RETREAD_PACKET_MWAIT,
    RETREAD_PACKET_PWRE,
    RETREAD_PACKET_PWRX,
    RETREAD_PACKET_CFE,
    RETREAD_PACKET_EVD,
    RETREAD_PACKET_TRIG,
    RETREAD_PACKET_BBP,
    RETREAD_PACKET_BIP,
    RETREAD_PACKET_BEP,
};

/* How much of an address a packet holds. The rest comes from the last address. */
enum retread_ip_compression {
    RETREAD_IP_NONE = 0,
    RETREAD_IP_LOW16 = 1,
    RETREAD_IP_LOW32 = 2,
    RETREAD_IP_SIGNED48 = 3,
    RETREAD_IP_LOW48 = 4,
    RETREAD_IP_FULL = 6,
};

enum retread_cfe_type {
    RETREAD_CFE_INTR = 1,
    RETREAD_CFE_IRET,
    RETREAD_CFE_SMI,
    RETREAD_CFE_RSM,
    RETREAD_CFE_SIPI,
    RETREAD_CFE_INIT,
    RETREAD_CFE_VMENTRY,
    RETREAD_CFE_VMEXIT,
    RETREAD_CFE_VMEXIT_INTR,
    RETREAD_CFE_SHUTDOWN,
    RETREAD_CFE_UINTR = 12,
    RETREAD_CFE_UIRET,
    RETREAD_CFE_SWINTR,
    RETREAD_CFE_SYSCALL,
};

enum retread_evd_type { RETREAD_EVD_CR2, RETREAD_EVD_EXIT_QUALIFICATION, RETREAD_EVD_EXIT_REASON };
enum retread_wake_reason { RETREAD_WAKE_INTERRUPT = 1, RETREAD_WAKE_STORE = 4, RETREAD_WAKE_HARDWARE = 8 };

enum { RETREAD_PACKET_MAX_SIZE = 16 };

/* clang-format off */
struct retread_packet {
    enum retread_packet_type type;
    uint32_t size;    /* in the stream; writing ignores it */
    bool fup_follows; /* PTW, EXSTOP, CFE, TRIG, BEP */
    union {
        uint64_t value; /* TSC, MTC, CYC, CBR, MNT; for VMCS, the address */
        struct { uint64_t bits; uint8_t count; } tnt; /* the oldest outcome is bit count - 1; 1 is taken */
        struct { uint64_t bits; enum retread_ip_compression compression; } ip; /* as stored, not extended */
        struct { bool cs_l, cs_d, interrupts; } exec;
        struct { bool in_transaction, aborted; } tsx;
        struct { uint16_t ctc, fast_counter; } tma;
        struct { uint64_t cr3; bool non_root; } pip;
        struct { uint64_t payload; uint8_t bytes; } ptw; /* 4 or 8 bytes */
        struct { uint32_t hints, extensions; } mwait;
        struct { uint8_t state, sub_state; bool hardware; } pwre;
        struct { uint8_t last, deepest, wake; } pwrx;
        struct { uint8_t type, vector; } cfe;
        struct { uint64_t payload; uint8_t type; } evd;
        struct { uint16_t instructions; uint8_t triggers; bool counted, multiple; } trig;
        struct { uint8_t type, item_bytes; } bbp; /* 4 or 8 bytes in each BIP */
        struct { uint64_t payload; uint8_t id, bytes; } bip;
        uint64_t reserved[2];
    };
};
/* clang-format on */

/* "tnt.8", "mode.exec", "ptw" and so on; NULL past the last type. */
RETREAD_API const char *retread_packet_name(enum retread_packet_type type);

/* Encodes a packet and sets *size. A payload that does not fit is RETREAD_ERR_BAD_PACKET. */
RETREAD_API enum retread_status retread_packet_write(const struct retread_packet *packet, void *buffer,
                                                     size_t capacity, size_t *size,
                                                     struct retread_error *error);

/* The address that a TIP, TIP.PGE, TIP.PGD or FUP stands for. A PSB resets the last address to 0. */
RETREAD_API uint64_t retread_packet_address(const struct retread_packet *packet, uint64_t last_address);

struct retread_packet_options {
    size_t size;
    /* Returns the size of the unknown packet at `bytes`, or 0 to make it an error. */
    size_t (*unknown)(void *context, const uint8_t *bytes, size_t available);
    void *context;
};

struct retread_packet_reader;

/* The bytes must outlive the reader. `options` may be NULL. */
RETREAD_API enum retread_status retread_packet_reader_create(const void *bytes, size_t size,
                                                             const struct retread_packet_options *options,
                                                             struct retread_packet_reader **reader,
                                                             struct retread_error *error);
RETREAD_API void retread_packet_reader_destroy(struct retread_packet_reader *reader);

/*
 * Reads one packet. Gives RETREAD_END between packets at the end of the stream, and otherwise fails, without
 * moving, with RETREAD_ERR_UNKNOWN_OPCODE, RETREAD_ERR_BAD_PACKET or RETREAD_ERR_TRUNCATED.
 */
RETREAD_API enum retread_status retread_packet_read(struct retread_packet_reader *reader,
                                                    struct retread_packet *packet,
                                                    struct retread_error *error);

RETREAD_API uint64_t retread_packet_offset(const struct retread_packet_reader *reader);
RETREAD_API enum retread_status retread_packet_seek(struct retread_packet_reader *reader, uint64_t offset,
                                                    struct retread_error *error);

/* Move to the first PSB at or after the offset, or the last one before it. RETREAD_END if there is none. */
RETREAD_API enum retread_status retread_packet_next_psb(struct retread_packet_reader *reader,
                                                        struct retread_error *error);
RETREAD_API enum retread_status retread_packet_previous_psb(struct retread_packet_reader *reader,
                                                            struct retread_error *error);

#endif
