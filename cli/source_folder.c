#include "source_folder.h"

#include <sys/stat.h>

const char *cli_source_folder;

static const char *parse_folder(const struct cli_option *option, const char *text)
{
    struct stat about;
    return stat(text, &about) || !S_ISDIR(about.st_mode) ? "a folder that exists"
                                                         : cli_one_text(option, text);
}

const struct cli_option cli_source_folder_options[] = {
    { "source-dir", "DIR", parse_folder, &cli_source_folder,
      "look for source files in DIR, if they have moved since the build" },
    { 0 },
};
