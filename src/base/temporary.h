#ifndef RT_BASE_TEMPORARY_H
#define RT_BASE_TEMPORARY_H

/* $TMPDIR, else /tmp. */
const char *rt_temporary_folder(void);
/* An empty file there, which has no name. Gives its descriptor, or -1 with errno set. */
int rt_open_temporary(void);

#endif
