/* What the targets that make a recording do with it. */
#ifndef FUZZ_VIEWS_H
#define FUZZ_VIEWS_H

#include <retread/flow.h>
#include <retread/profile.h>

/* Its code is among the fixtures. NULL if it is refused. */
struct retread_recording *fuzz_open(const char *path);

/*
 * Reads the sideband and the samples, writes one view, and closes the recording, which may be NULL. The
 * input's hash chooses the view: all of them would make a run ten times as long.
 */
void fuzz_view_and_close(struct retread_recording *recording, const uint8_t *input, size_t size);

/*
 * The same for a recording among the fixtures, with the input in place of each file whose recorded path
 * matches the pattern. It also asks for each symbol and line.
 */
void fuzz_view_with_file(const char *path, const char *pattern, const uint8_t *input, size_t size);

/* Compares a profile with itself, which must show no change, and writes that in each format. */
void fuzz_diff(struct retread_profile *profile);

/* Answers packets from gdb, as targets/gdb_packets.c describes them. False if the flow cannot be replayed. */
bool fuzz_replay(struct retread_flow *flow, const void *packets, size_t size);

#endif
