/* Changing a perf.data that perf has finished, through a shared mapping of it. */
#ifndef RT_RECORDING_PERF_EDITING_H
#define RT_RECORDING_PERF_EDITING_H

#include "recording/perf/format.h"

/* Whether the header is whole, and its data, events and table of features lie within the file. */
bool rt_perf_is_finished(const struct rt_perf_header *header, uint64_t file_size);

/* The size of the record at `bytes`, with any trace that follows it. 0 if that is more than `available`. */
uint64_t rt_perf_record_extent(const uint8_t *bytes, uint64_t available);

/* Where a feature lies. Its size is 0 if the file lacks it. */
struct rt_perf_section rt_perf_find_feature(const uint8_t *file, uint64_t file_size,
                                            const struct rt_perf_header *header,
                                            enum rt_perf_feature feature);

/* Moves all that follows the data, and corrects `header`, but not the file's copy of it. There must be room.
 */
void rt_perf_resize_data(uint8_t *file, uint64_t file_size, struct rt_perf_header *header, uint64_t new_size);

#endif
