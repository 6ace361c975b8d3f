/* Packets as text. Listings run to millions of lines, so the common packets avoid printf. */
#ifndef CLI_PACKET_TEXT_H
#define CLI_PACKET_TEXT_H

#include <retread/packet.h>

enum { CLI_PACKET_TEXT_SIZE = 128 };

/* The name and the payload, without a terminator. Returns the end. `address` is what a TIP or FUP stands for.
 */
char *cli_put_packet(char *text, const struct retread_packet *packet, uint64_t address);

#endif
