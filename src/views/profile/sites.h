/* From code to a profile's rows. A site is one row for a function, and one more for each inlined into it. */
#ifndef RT_VIEWS_PROFILE_SITES_H
#define RT_VIEWS_PROFILE_SITES_H

#include "symbolize/functions.h"
#include "views/profile/profile.h"

struct rt_site {
    uint32_t outer; /* the site that it was inlined into, or 0 */
    uint32_t row;
};

/* Instructions in a row that share a site. */
struct rt_piece {
    uint32_t site, function, instructions;
};

/* Zero it, then set `profile` and `functions`. */
struct rt_sites {
    struct retread_profile *profile;
    struct rt_functions *functions;
    RT_ARRAY(struct rt_site) by_id; /* no site has the id 0 */
    struct rt_map ids;
    RT_ARRAY(uint32_t) of_function;
    struct rt_interner spots; /* lines within functions */
    RT_ARRAY(uint32_t) of_spot;
};

/* Whether one function can have several sites. */
static inline bool rt_profile_is_fine(const struct retread_profile *profile)
{
    return profile->options.by == RETREAD_BY_LINE ||
           (profile->options.inlined && profile->options.by == RETREAD_BY_FUNCTION);
}

/* These give 0 when memory runs out. The first gives a site with no line. */
uint32_t rt_site_of_function(struct rt_sites *sites, uint32_t function);
uint32_t rt_site_at(struct rt_sites *sites, uint32_t function, uint64_t offset);
/* Gives the number of pieces. */
size_t rt_block_pieces(struct rt_sites *sites, const struct retread_block *block,
                       struct rt_piece pieces[RETREAD_BLOCK_MAX_INSTRUCTIONS]);

/* Adds the instructions of so many runs of a block to their rows. False when memory runs out. */
bool rt_sites_add_block(struct rt_sites *sites, const struct retread_block *block, uint64_t runs);

/* The path that a site's rows lead to from `node`. By module, a path never repeats a row. */
uint32_t rt_site_path(const struct rt_sites *sites, uint32_t site, struct rt_paths *paths, uint32_t node);

void rt_sites_release(struct rt_sites *sites);

#endif
