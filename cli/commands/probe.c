#include "cli.h"

#include <retread/probe.h>

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static struct retread_resolve_options resolve_options = { .size = sizeof resolve_options };

static const struct cli_option options[] = {
    { "kallsyms", "FILE", cli_text, &resolve_options.kallsyms,
      "the kernel's symbols (default: /proc/kallsyms)" },
    { "program", "FILE", cli_text, &resolve_options.program, "the program that :SYMBOL is in" },
    { 0 },
};

static int write_wire_form(FILE *stream, void *probe)
{
    uint8_t bytes[RETREAD_PROBE_LONGEST_WIRE_FORM];
    struct retread_error error;
    size_t size;

    if (retread_probe_encode(probe, bytes, sizeof bytes, &size, &error))
        return cli_fail(&error);
    for (size_t i = 0; i < size; i++)
        fprintf(stream, "%02x", bytes[i]);
    fputc('\n', stream);
    return CLI_DONE;
}

static int write_address(FILE *stream, void *probe)
{
    struct retread_error error;
    uint64_t address;

    if (retread_probe_resolve(probe, &resolve_options, &address, &error))
        return cli_fail(&error);
    fprintf(stream, "0x%" PRIx64 "\n", address);
    return CLI_DONE;
}

static int write_text(FILE *stream, void *probe)
{
    retread_write_text(stream, retread_probe_text(probe));
    fputc('\n', stream);
    return CLI_DONE;
}

/* Only as many bytes are kept as a location can take. */
struct hex {
    uint8_t bytes[RETREAD_PROBE_LONGEST_WIRE_FORM];
    size_t digits;
};

static const char *skip_prefix(const char *text, const char *prefix)
{
    text += strspn(text, " \t\r\n");
    return strncasecmp(text, prefix, strlen(prefix)) ? text : text + strlen(prefix);
}

static bool read_hex(const char *word, struct hex *hex)
{
    for (const char *next = skip_prefix(skip_prefix(word, "\xef\xbb\xbf"), "0x"); *next; next++) {
        if (isspace((unsigned char)*next))
            continue;
        if (!isxdigit((unsigned char)*next)) {
            cli_note("'%.600s' is not hexadecimal at character %td: give what 'probe encode' prints", word,
                     next - word + 1);
            return false;
        }
        size_t index = hex->digits++ / 2;
        if (index < sizeof hex->bytes)
            hex->bytes[index] = hex->bytes[index] << 4 | strtoul((char[]){ *next, '\0' }, NULL, 16);
    }
    return true;
}

static int decode(int word_count, char **words, struct retread_probe **probe)
{
    struct retread_error error;
    struct hex hex = { 0 };
    size_t used;

    for (int i = 0; i < word_count; i++)
        if (!read_hex(words[i], &hex))
            return CLI_FAILED;
    if (hex.digits % 2) {
        cli_note("the input has an odd number of hexadecimal digits, %zu: each byte takes two", hex.digits);
        return CLI_FAILED;
    }
    size_t size = hex.digits / 2;
    if (retread_probe_decode(hex.bytes, size < sizeof hex.bytes ? size : sizeof hex.bytes, probe, &used,
                             &error))
        return cli_fail(&error);
    if (used < size)
        cli_note("the location takes %zu of the %zu bytes; the rest is ignored", used, size);
    return CLI_DONE;
}

static int parse(int word_count, char **words, struct retread_probe **probe)
{
    struct retread_error error;
    if (word_count > 1)
        return cli_misuse("give one location, in quotes if it has spaces");
    return retread_probe_parse(words[0], probe, &error) ? cli_fail(&error) : CLI_DONE;
}

static int run(int operand_count, char **operands)
{
    static const struct action {
        int (*read)(int word_count, char **words, struct retread_probe **probe);
        int (*write)(FILE *stream, void *probe);
    } actions[] = { { parse, write_wire_form }, { decode, write_text }, { parse, write_address } };
    int chosen;
    const struct cli_option verb = { .argument = "encode|decode|resolve", .target = &chosen };
    struct retread_probe *probe = NULL;

    if (operand_count < 2 || cli_choice(&verb, operands[0]))
        return cli_misuse("say encode LOCATION, decode HEX or resolve LOCATION");
    int status = actions[chosen].read(operand_count - 1, operands + 1, &probe);
    if (status == CLI_DONE)
        status = cli_with_output(actions[chosen].write, probe);
    retread_probe_destroy(probe);
    return status;
}

const struct cli_command cli_command_probe = {
    .name = "probe",
    .summary = "encode, decode or resolve a probe location",
    .operands = "encode LOCATION | decode HEX | resolve LOCATION",
    .description = "A location in the kernel is SYMBOL[+OFFSET] or ADDRESS. One in a program or library is\n"
                   "FILE:SYMBOL[+OFFSET] or FILE:ADDRESS; without FILE, it is in the program itself.\n\n"
                   "  encode   prints a kernel location in LTTng's wire form, in hexadecimal\n"
                   "  decode   prints the location that such bytes hold\n"
                   "  resolve  prints the address in the running kernel, or in the ELF file",
    .examples = "retread probe encode vfs_read+0x10\n"
                "retread probe decode 0100000081ffffffff\n"
                "retread probe resolve do_exit\n"
                "retread probe resolve './server:Parser::feed(char const*)'\n",
    .options = { options, cli_output_options },
    .run = run,
};
