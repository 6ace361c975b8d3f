/* The framing of gdb's remote protocol: "$DATA#CHECKSUM", acknowledgements, and the byte that interrupts. */
#ifndef RT_VIEWS_REPLAY_CONNECTION_H
#define RT_VIEWS_REPLAY_CONNECTION_H

#include "base/writer.h"

enum { RT_GDB_PACKET_SIZE = 0x4000 };

/* Set the descriptors, and zero the rest. */
struct rt_gdb_connection {
    int input, output;
    bool omits_acknowledgements;
    char received[4096];
    size_t next, count;
    struct rt_writer sent; /* the last packet, which gdb may ask for again */

    char packet[RT_GDB_PACKET_SIZE + 1]; /* terminated */
    size_t size;
};

/* Both give RETREAD_END once gdb has gone. A packet that is damaged or too long is refused here. */
enum retread_status rt_gdb_receive(struct rt_gdb_connection *connection, struct retread_error *error);
enum retread_status rt_gdb_send(struct rt_gdb_connection *connection, const char *data, size_t size,
                                struct retread_error *error);

/* Whether the user has pressed Ctrl-C, or gdb has gone. It does not wait. */
bool rt_gdb_is_interrupted(void *connection);

/* -1 if it is no hexadecimal digit. */
int rt_gdb_digit(int letter);

#endif
