/* The input is the files of a WebSphere folder, separated by form feeds. Empty ones are absent. */
#include "config/websphere/import.h"
#include "tests/fuzz/fuzz.h"
#include <stdio.h>
#include <stdlib.h>

static const char *const FILES[] = {
    "server.xml",           "more.xml",      "bootstrap.properties", "sib-bus.xml",
    "sib-destinations.xml", "resources.xml", "sib-engines.xml"};

static char *folder;

/* The importer asks before it follows an include; the linker sends the question here, so that no
 * input can lead it out of the folder. */
// NOLINTBEGIN(bugprone-reserved-identifier)
gboolean __real_g_file_test(const char *path, GFileTest test);
gboolean __wrap_g_file_test(const char *path, GFileTest test);
gboolean __wrap_g_file_test(const char *path, GFileTest test)
{
    return g_str_has_prefix(path, folder) && !strstr(path, "..") && __real_g_file_test(path, test);
}
// NOLINTEND(bugprone-reserved-identifier)

static void write_files(const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, "\f", G_N_ELEMENTS(FILES));

    for (size_t i = 0; i < G_N_ELEMENTS(FILES); i++) {
        g_autofree char *path = g_build_filename(folder, FILES[i], NULL);
        remove(path);
        if (i < g_strv_length(parts) && *parts[i])
            g_assert_true(g_file_set_contents_full(path, parts[i], -1, 0, 0600, NULL));
    }
}

static void remove_folder(void)
{
    write_files("");
    remove(folder);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (folder == NULL) {
        folder = g_dir_make_tmp("busbridge-fuzz-XXXXXX", NULL);
        g_assert_nonnull(folder);
        atexit(remove_folder);
    }
    g_autofree char *text = bytes_dup_text((Bytes){data, size});
    write_files(text);

    g_autoptr(GError) error = NULL;
    g_autoptr(Import) import = import_websphere(folder, NULL, NULL, &error);
    /* The source may be refused, but never the file that was made from it. */
    if (import == NULL && g_str_has_prefix(error->message, "(imported)"))
        g_error("%s", error->message);
    return 0;
}
