#include "views/replay/connection.h"

#include "base/error.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

enum { INTERRUPT = 3, ESCAPE = '}', ESCAPED_BIT = 0x20 };

static enum retread_status fill(struct rt_gdb_connection *connection, struct retread_error *error)
{
    while (connection->next == connection->count) {
        ssize_t count = read(connection->input, connection->received, sizeof connection->received);
        if (!count || (count < 0 && errno == ECONNRESET))
            return RETREAD_END;
        if (count < 0 && errno != EINTR)
            return rt_fail_errno(error, "cannot read from gdb");
        connection->next = 0;
        connection->count = RT_MAX(count, 0);
    }
    return RETREAD_OK;
}

static enum retread_status read_byte(struct rt_gdb_connection *connection, char *byte,
                                     struct retread_error *error)
{
    RT_TRY(fill(connection, error));
    *byte = connection->received[connection->next++];
    return RETREAD_OK;
}

static enum retread_status write_all(const struct rt_gdb_connection *connection, const char *bytes,
                                     size_t size, struct retread_error *error)
{
    while (size) {
        ssize_t count = send(connection->output, bytes, size, MSG_NOSIGNAL);
        if (count < 0 && errno == ENOTSOCK)
            count = write(connection->output, bytes, size);
        if (count < 0 && (errno == EPIPE || errno == ECONNRESET))
            return RETREAD_END;
        if (count < 0 && errno != EINTR)
            return rt_fail_errno(error, "cannot write to gdb");
        bytes += RT_MAX(count, 0);
        size -= RT_MAX(count, 0);
    }
    return RETREAD_OK;
}

enum retread_status rt_gdb_send(struct rt_gdb_connection *connection, const char *data, size_t size,
                                struct retread_error *error)
{
    struct rt_writer *sent = &connection->sent;
    unsigned checksum = 0;

    sent->next = sent->start;
    rt_write_char(sent, '$');
    for (size_t i = 0; i < size; i++) {
        bool is_special = data[i] == '$' || data[i] == '#' || data[i] == '*' || data[i] == ESCAPE;
        if (is_special)
            rt_write_char(sent, ESCAPE);
        rt_write_char(sent, is_special ? data[i] ^ ESCAPED_BIT : data[i]);
    }
    for (size_t i = 1; i < rt_writer_size(sent); i++)
        checksum += (uint8_t)sent->start[i];
    rt_write_format(sent, "#%02x", checksum & 0xff);
    return sent->failure ? rt_fail_memory(error)
                         : write_all(connection, sent->start, rt_writer_size(sent), error);
}

int rt_gdb_digit(int letter)
{
    if (letter >= '0' && letter <= '9')
        return letter - '0';
    letter |= 'a' - 'A';
    return letter >= 'a' && letter <= 'f' ? letter - 'a' + 10 : -1;
}

/* After the "$". Of a packet that is too long, only the size is kept. */
static enum retread_status read_packet(struct rt_gdb_connection *connection, bool *is_intact,
                                       struct retread_error *error)
{
    uint8_t checksum = 0;
    char byte, high, low;

    for (connection->size = 0;;) {
        RT_TRY(read_byte(connection, &byte, error));
        if (byte == '#')
            break;
        if (connection->size < RT_GDB_PACKET_SIZE)
            connection->packet[connection->size] = byte;
        /* Another "$" starts the packet anew. */
        connection->size = byte == '$' ? 0 : connection->size + 1;
        checksum = byte == '$' ? 0 : checksum + byte;
    }
    RT_TRY(read_byte(connection, &high, error));
    RT_TRY(read_byte(connection, &low, error));
    *is_intact = rt_gdb_digit(high) == checksum >> 4 && rt_gdb_digit(low) == (checksum & 15);
    return RETREAD_OK;
}

enum retread_status rt_gdb_receive(struct rt_gdb_connection *connection, struct retread_error *error)
{
    for (;;) {
        bool acknowledges = !connection->omits_acknowledgements, is_intact;
        char byte;

        RT_TRY(read_byte(connection, &byte, error));
        if (byte == '-' && acknowledges)
            RT_TRY(write_all(connection, connection->sent.start, rt_writer_size(&connection->sent), error));
        if (byte != '$')
            continue;
        RT_TRY(read_packet(connection, &is_intact, error));
        if (acknowledges)
            RT_TRY(write_all(connection, is_intact ? "+" : "-", 1, error));
        if (is_intact && connection->size <= RT_GDB_PACKET_SIZE) {
            connection->packet[connection->size] = 0;
            return RETREAD_OK;
        }
        if (is_intact || !acknowledges)
            RT_TRY(rt_gdb_send(connection, "E01", 3, error));
    }
}

bool rt_gdb_is_interrupted(void *context)
{
    struct rt_gdb_connection *connection = context;

    while (connection->next < connection->count ||
           poll(&(struct pollfd){ connection->input, POLLIN }, 1, 0) > 0) {
        if (fill(connection, NULL))
            return true;
        if (connection->received[connection->next] == '$')
            break;
        if (connection->received[connection->next++] == INTERRUPT)
            return true;
    }
    return false;
}
