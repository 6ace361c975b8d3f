/* A packet as ptdump words it. */
#ifndef COMPAT_TOOLS_PTDUMP_PACKET_H
#define COMPAT_TOOLS_PTDUMP_PACKET_H

#include <retread/packet.h>

/* Part of a line. A zeroed one is empty. */
struct column {
    size_t length;
    char text[96];
};

void column_add(struct column *column, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* `remark` says what the payload means, where that needs no other packet. */
void describe_packet(const struct retread_packet *packet, struct column *payload, struct column *remark);

#endif
