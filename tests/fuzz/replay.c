/* Stands in for libFuzzer's main: runs a target once on each file in a folder. */
#include "tests/fuzz/fuzz.h"

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_assert_cmpint(argc, ==, 2);
    g_autoptr(GDir) folder = g_dir_open(argv[1], 0, &error);
    g_assert_no_error(error);

    int count = 0;
    for (const char *name; (name = g_dir_read_name(folder)); count++) {
        g_autofree char *path = g_build_filename(argv[1], name, NULL);
        g_autofree char *input = NULL;
        size_t size;
        g_file_get_contents(path, &input, &size, &error);
        g_assert_no_error(error);
        /* Without the final NUL, so that a sanitizer sees a read past the end. */
        g_autofree uint8_t *exact = g_memdup2(input, size);
        g_print("%s\n", path);
        LLVMFuzzerTestOneInput(exact, size);
    }
    g_assert_cmpint(count, >, 0);
    return 0;
}
