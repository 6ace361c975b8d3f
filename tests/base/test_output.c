#include "support/testing.h"

#include <retread/output.h>

#include "base/util.h"

#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

static void assert_written(void (*write)(FILE *, const char *), const char *text, const char *expected)
{
    char written[256] = "";
    FILE *stream = fmemopen(written, sizeof written, "w");
    write(stream, text);
    fclose(stream);
    assert_string_equal(written, expected);
}

static void text_stays_text(void **state)
{
    static const char *const cases[][3] = {
        { "", "", "\"\"" },
        { "\u00e9 \U0001f600", "\u00e9 \U0001f600", "\"\u00e9 \U0001f600\"" },
        { "\"\\</&", "\"\\</&", "\"\\\"\\\\\\u003c/\\u0026\"" },
        { "\n\033\177", "\\x0a\\x1b\\x7f", "\"\\u000a\\u001b\\u007f\"" },
        { "\xc2\x9b", "\\xc2\\x9b", "\"\\u009b\"" },                        /* a C1 control */
        { "\xe2\x80\xa8", "\\xe2\\x80\\xa8", "\"\\u2028\"" },               /* a line separator */
        { "\xc0\xaf", "\\xc0\\xaf", "\"\\ufffd\\ufffd\"" },                 /* too long a form */
        { "\xed\xa0\x80", "\\xed\\xa0\\x80", "\"\\ufffd\\ufffd\\ufffd\"" }, /* a surrogate */
        { "x\xf0\x9f", "x\\xf0\\x9f", "\"x\\ufffd\\ufffd\"" },              /* cut short */
        { NULL, "", "null" },
    };
    (void)state;

    for (size_t i = 0; i < RT_COUNT(cases); i++) {
        assert_written(retread_write_text, cases[i][0], cases[i][1]);
        assert_written(retread_write_json, cases[i][0], cases[i][2]);
    }
}

static void assert_holds(const char *path, const char *expected)
{
    char text[64] = "";
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    assert_int_equal(fread(text, 1, sizeof text - 1, file), strlen(expected));
    fclose(file);
    assert_string_equal(text, expected);
}

static struct retread_output *start(const char *path)
{
    struct retread_output *output = NULL;
    assert_ok(retread_output_open(path, &output, &error));
    fputs("new text", retread_output_stream(output));
    return output;
}

static void a_file_changes_only_on_commit_and_keeps_its_link_and_mode(void **state)
{
    const char *path = test_file("private", "old", 3), *link = test_path("link");
    struct stat status;
    (void)state;

    assert_int_equal(chmod(path, 0600) | symlink("private", link), 0);
    retread_output_discard(start(link));
    struct retread_output *output = start(link);
    fflush(retread_output_stream(output));
    assert_holds(path, "old");
    assert_ok(retread_output_commit(output, &error));
    assert_holds(path, "new text");
    assert_true(!stat(path, &status) && (status.st_mode & 0777) == 0600);
    assert_true(!lstat(link, &status) && S_ISLNK(status.st_mode));
}

static void a_failed_write_leaves_the_old_file_and_no_other(void **state)
{
    const char *path = test_file("kept", "old", 3);
    struct retread_error error;
    struct rlimit limit;
    glob_t others;
    (void)state;

    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4, limit.rlim_max });
    enum retread_status status = retread_output_commit(start(path), &error);
    setrlimit(RLIMIT_FSIZE, &limit);

    assert_int_equal(status, RETREAD_ERR_IO);
    assert_non_null(strstr(error.message, "kept: File too large"));
    assert_holds(path, "old");
    assert_int_equal(glob(test_path(".retread*"), 0, NULL, &others), GLOB_NOMATCH);
}

/* As with "-o /dev/stdout >> log". */
static void a_descriptor_of_this_process_is_written_in_place(void **state)
{
    const char *path = test_file("log", "old, ", 5);
    FILE *log = fopen(path, "a");
    char name[32];
    (void)state;

    snprintf(name, sizeof name, "/dev/fd/%d", fileno(log));
    assert_ok(retread_output_commit(start(name), &error));
    fputs(", more", log);
    fclose(log);
    assert_holds(path, "old, new text, more");
}

static void a_missing_folder_is_named(void **state)
{
    struct retread_output *output;
    struct retread_error error;
    (void)state;

    assert_int_equal(retread_output_open(test_path("absent/file"), &output, &error), RETREAD_ERR_NOT_FOUND);
    assert_non_null(strstr(error.message, "absent/file: No such file"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_stays_text),
        cmocka_unit_test(a_file_changes_only_on_commit_and_keeps_its_link_and_mode),
        cmocka_unit_test(a_failed_write_leaves_the_old_file_and_no_other),
        cmocka_unit_test(a_descriptor_of_this_process_is_written_in_place),
        cmocka_unit_test(a_missing_folder_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
