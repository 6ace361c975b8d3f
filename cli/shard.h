/* --shard, and writing a partial result. */
#ifndef CLI_SHARD_H
#define CLI_SHARD_H

#include "decode.h"

#include <retread/shard.h>

extern const struct cli_option cli_shard_options[];

/* Puts the shard into the options. Returns an exit status. */
int cli_select_shard(struct retread_flow_options *options);

bool cli_is_sharded(void);
/* With -o as well: the output is a shard for `retread merge`, not the view. */
bool cli_writes_shard(void);

/* `result` has its stats, profile or coverage set. */
enum retread_status cli_write_shard(const struct cli_decoding *decoding, struct retread_shard result,
                                    struct retread_error *error);

#endif
