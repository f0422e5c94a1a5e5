#include "config/websphere/import.h"
#include "config/settings.h"
#include "config/websphere/cell.h"
#include "config/websphere/jndi.h"
#include "config/websphere/liberty.h"
#include "config/websphere/side_by_side.h"

#define LIBERTY_BUS "defaultBus"

static bool read_path(Importer *importer, const char *path, const char *bus, GError **error)
{
    bool is_folder = g_file_test(path, G_FILE_TEST_IS_DIR);
    g_autofree char *server_xml = is_folder ? path_from(path, "server.xml") : g_strdup(path);
    bool is_cell =
        is_folder ? !g_file_test(server_xml, G_FILE_TEST_EXISTS) : cell_is_bus_file(path);
    if (!is_cell)
        return liberty_import(importer, server_xml, bus ? bus : LIBERTY_BUS, error);
    if (bus)
        return bus_fail(error, BUS_ERROR_INVALID, "the buses of a cell keep their own names");
    g_autofree char *folder = is_folder ? g_strdup(path) : g_path_get_dirname(path);
    return cell_import(importer, folder, error);
}

static char *write_yaml(const Importer *importer)
{
    json_t *listeners = json_array();
    json_auto_t *file = json_pack("{ss sO* so}", "data_dir", "data", "login", importer->login,
                                  "listeners", listeners);
    for (guint i = 0; i < importer->buses->len; i++) {
        const char *bus = importer->buses->pdata[i];
        g_autofree char *url = importer_url(importer, bus);
        json_array_append_new(listeners, json_pack("{ss ss}", "url", url, "bus", bus));
    }
    g_autofree char *yaml = settings_export_with_buses(file, importer->topology);
    return g_strconcat(
        "# Imported from WebSphere, whose defaults are written out where they differ "
        "from busbridge's.\n",
        yaml, NULL);
}

Import *import_websphere(const char *path, const char *bus, const char *side_by_side,
                         GError **error)
{
    g_autoptr(Importer) importer = importer_new();
    if (!read_path(importer, path, bus, error) ||
        (side_by_side && !side_by_side_link(importer, side_by_side, error)))
        return NULL;
    g_autoptr(Import) import = g_new(Import, 1);
    *import = (Import){write_yaml(importer),
                       jndi_text(importer),
                       importer->adapter->len > 0 ? g_strdup(importer->adapter->str) : NULL,
                       report_text(importer->notes),
                       side_by_side ? side_by_side_settings(importer, side_by_side) : NULL,
                       side_by_side ? side_by_side_liberty(importer) : NULL};
    /* A huge source can still give a file past the loader's limits. */
    g_autoptr(Settings) loaded = settings_parse("(imported)", bytes_of(import->yaml), error);
    return loaded ? g_steal_pointer(&import) : NULL;
}

void import_free(Import *import)
{
    if (import == NULL)
        return;
    g_free(import->yaml);
    g_free(import->jndi);
    g_free(import->adapter);
    g_free(import->notes);
    json_decref(import->connector_settings);
    g_free(import->connector_xml);
    g_free(import);
}
