/* The spellings of a place that views share. */
#ifndef RT_SYMBOLIZE_PLACE_H
#define RT_SYMBOLIZE_PLACE_H

#include "base/writer.h"

#include <retread/place.h>

/* As retread_write_place(). */
void rt_write_place(struct rt_writer *writer, const struct retread_place *place);

/* "PATH:LINE", or nothing if the line is not known. */
void rt_write_source_line(struct rt_writer *writer, const char *file, uint32_t line);

#endif
