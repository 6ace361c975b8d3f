/* The words of a listing. A line is its record's prefix, then an instruction or a note. */
#ifndef RT_VIEWS_LISTING_LINES_H
#define RT_VIEWS_LISTING_LINES_H

#include "base/writer.h"

#include <retread/listing.h>

void rt_listing_prefix(struct rt_writer *out, const struct retread_listing_options *options,
                       const struct retread_recording *recording, const struct retread_record *record);

/* One line for each instruction, without prefixes. */
void rt_listing_block(struct rt_writer *out, const struct retread_listing_options *options,
                      const struct retread_block *block, uint64_t bias);

/* For a record that is not blocks. */
bool rt_listing_shows(const struct retread_listing_options *options, const struct retread_record *record);
void rt_listing_note(struct rt_writer *out, const struct retread_listing_options *options,
                     const struct retread_record *record);

#endif
