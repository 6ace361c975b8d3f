/* The page around a report's data, which it holds deflated and in base64: small, and never markup. */
#include "views/report/report.h"

#include "base/util.h"
#include "report_page.h"

#define ZLIB_CONST
#include <zlib.h>

enum { LINE_BYTES = 3 * 1024, COMPRESSION_LEVEL = 3 };

struct packer {
    FILE *stream;
    z_stream deflater;
    uint8_t line[LINE_BYTES];
};

static void write_line(struct packer *packer)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    size_t size = LINE_BYTES - packer->deflater.avail_out;
    char text[LINE_BYTES / 3 * 4 + 1], *end = text;

    for (size_t at = 0; at < size; at += 3) {
        size_t count = RT_MIN(size - at, 3);
        uint32_t group = __builtin_bswap32(rt_load(packer->line + at, count));
        for (size_t i = 0; i < 4; i++, group <<= 6)
            *end++ = (char)(i <= count ? digits[group >> 26] : '=');
    }
    *end++ = '\n';
    fwrite(text, 1, end - text, packer->stream);
    packer->deflater.next_out = packer->line;
    packer->deflater.avail_out = LINE_BYTES;
}

static void pack(struct packer *packer, int flush)
{
    while (deflate(&packer->deflater, flush) == Z_OK && !packer->deflater.avail_out)
        write_line(packer);
}

static ssize_t take_data(void *context, const char *bytes, size_t size)
{
    struct packer *packer = context;

    packer->deflater.next_in = (const Bytef *)bytes;
    packer->deflater.avail_in = size;
    pack(packer, Z_NO_FLUSH);
    return (ssize_t)size;
}

static int end_page(void *context)
{
    RT_AUTO_FREE struct packer *packer = context;

    pack(packer, Z_FINISH);
    write_line(packer);
    fwrite(page_after_data, 1, sizeof page_after_data, packer->stream);
    deflateEnd(&packer->deflater);
    return 0;
}

FILE *rt_report_open_page(FILE *stream)
{
    struct packer *packer = calloc(1, sizeof *packer);
    FILE *data = NULL;

    if (packer && deflateInit(&packer->deflater, COMPRESSION_LEVEL) == Z_OK &&
        !(data = fopencookie(packer, "w", (cookie_io_functions_t){ .write = take_data, .close = end_page })))
        deflateEnd(&packer->deflater);
    if (!data) {
        free(packer);
        return NULL;
    }
    packer->stream = stream;
    packer->deflater.next_out = packer->line;
    packer->deflater.avail_out = LINE_BYTES;
    fwrite(page_before_data, 1, sizeof page_before_data, stream);
    return data;
}
