/* The input is a configuration file. What loads must export to a file that loads the same. */
#include "config/settings.h"
#include "tests/fuzz/fuzz.h"

/* The linker sends the loader's check for readable files here, so no input reaches the disk. */
int __wrap_access(const char *path, int mode); // NOLINT(bugprone-reserved-identifier)
int __wrap_access(const char *path, int mode)  // NOLINT(bugprone-reserved-identifier)
{
    return 0;
}

static void refuse_change(void *context, Definition *before, Definition *after)
{
    g_error("exporting changed %s", (before ? before : after)->name);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Settings) settings = settings_parse("/fuzz/bus.yaml", (Bytes){data, size}, &error);
    if (settings == NULL) {
        g_assert_nonnull(strstr(error->message, ": error: "));
        return 0;
    }

    g_autofree char *exported = settings_export(settings, settings->topology);
    g_autoptr(Settings) again = settings_parse("/fuzz/bus.yaml", bytes_of(exported), &error);
    g_assert_no_error(error);
    topology_diff(settings->topology, again->topology, refuse_change, NULL);
    g_assert_cmpmem(&settings->limits, sizeof(Limits), &again->limits, sizeof(Limits));
    g_assert_cmpstr(settings->data_dir, ==, again->data_dir);
    return 0;
}
