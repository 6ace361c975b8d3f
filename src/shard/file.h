/* The frame around a shard's body: its magic, version, checksum and size. */
#ifndef RT_SHARD_FILE_H
#define RT_SHARD_FILE_H

#include "shard/codec.h"

#include <retread/base.h>

#include <stdio.h>

enum { RT_SHARD_HEADER_SIZE = 32 };

enum retread_status rt_shard_file_write(const struct rt_encoder *body, FILE *stream,
                                        struct retread_error *error);

/* Free *body, also after a failure. `name` is for messages. */
enum retread_status rt_shard_file_read(FILE *stream, const char *name, uint8_t **body, size_t *size,
                                       uint32_t *version, struct retread_error *error);

#endif
