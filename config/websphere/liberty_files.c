/* Puts a Liberty server's files together into one tree. */
#include "config/websphere/liberty.h"
#include <stdlib.h>

enum { INCLUDE_DEPTH_MAX = 32, MERGED_ATTRIBUTES_MAX = 512 };

typedef enum { CONFLICT_MERGE, CONFLICT_REPLACE, CONFLICT_IGNORE } Conflict;

typedef struct {
    Importer *importer;
    const char *server_folder;
    GPtrArray *reading; /* The real paths of the files being read, outermost first. */
} ServerFiles;

/* Elements with the same identity are one. NULL for an element that stands alone. */
static char *identity_of(const Element *element)
{
    if (element_is(element, "messagingEngine") || element_is(element, "messagingSecurity") ||
        element_is(element, "featureManager") || g_str_has_prefix(element->name, "properties."))
        return g_strdup(element->name);
    const char *id = element_value(element, "id");
    return id ? g_strconcat(element->name, " ", id, NULL) : NULL;
}

static void merge_attributes(Element *into, const Element *from)
{
    for (guint i = 0; i < from->attributes->len; i++) {
        const XmlAttribute *attribute = &g_array_index(from->attributes, XmlAttribute, i);
        XmlAttribute *earlier = element_attribute(into, attribute->name);
        if (earlier)
            *earlier = *attribute;
        else if (into->attributes->len < MERGED_ATTRIBUTES_MAX)
            g_array_append_val(into->attributes, *attribute);
    }
}

static void note_discarded(Importer *importer, const Element *top, const Element *element)
{
    if (g_str_has_prefix(top->name, "messaging") || g_str_has_prefix(top->name, "jms"))
        IMPORTER_NOTE(importer, element->position,
                      "this %s is not carried over: an include's onConflict discards it",
                      importer_quote(importer, element->name));
}

/* With REPLACE, one included queue displaces every earlier queue, but no topic space. */
static void drop_replaced_lists(Importer *importer, Element *merged, const Element *replacement)
{
    g_autoptr(GHashTable) names = name_table_new(NULL, NULL);
    for (guint i = 0; i < replacement->children->len; i++)
        g_hash_table_add(names, (void *)((Element *)replacement->children->pdata[i])->name);
    int kept = 0;
    for (guint i = 0; i < merged->children->len; i++) {
        Element *earlier = merged->children->pdata[i];
        if (!g_hash_table_contains(names, earlier->name)) {
            merged->children->pdata[kept++] = earlier;
            continue;
        }
        note_discarded(importer, merged, earlier);
        g_autofree char *identity = identity_of(earlier);
        if (identity)
            g_hash_table_remove(merged->index, identity);
    }
    g_ptr_array_set_size(merged->children, kept);
}

/* An element from a file is copied; one that has an index was merged already, and is taken. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the XML, which is bounded.
static void merge_child(Importer *importer, Element *parent, Element *child, Conflict conflict)
{
    g_autofree char *identity = identity_of(child);
    if (parent->index == NULL)
        parent->index = name_table_new(g_free, NULL);
    Element *merged = identity ? g_hash_table_lookup(parent->index, identity) : NULL;
    if (merged && conflict == CONFLICT_IGNORE) {
        note_discarded(importer, child, child);
        return;
    }

    if (merged == NULL) {
        merged = child->index ? child : element_new(importer->files, child->name, child->position);
        g_ptr_array_add(parent->children, merged);
        if (identity)
            g_hash_table_insert(parent->index, g_steal_pointer(&identity), merged);
        if (merged == child)
            return;
    } else if (conflict == CONFLICT_REPLACE) {
        drop_replaced_lists(importer, merged, child);
    }
    g_string_assign(merged->text, child->text->str);
    merge_attributes(merged, child);
    for (guint i = 0; i < child->children->len; i++)
        merge_child(importer, merged, child->children->pdata[i], CONFLICT_MERGE);
}

static void define_variable(Importer *importer, const Element *element, bool only_if_new)
{
    static const char *const KEYS[] = {
        [VARIABLE_DEFAULT] = "defaultValue", [VARIABLE_VALUE] = "value"};
    const char *name = element_value(element, "name");
    for (VariableSource source = 0; name && source < VARIABLE_SOURCES; source++) {
        const char *value = KEYS[source] ? element_value(element, KEYS[source]) : NULL;
        if (value &&
            !(only_if_new && g_hash_table_contains(importer->variables->values[source], name)))
            variables_set(importer->variables, source, name, value);
    }
}

static char *real_path(const char *path)
{
    char *real = realpath(path, NULL);
    return real ? real : strdup(path);
}

static char *find_include(const ServerFiles *server, const Element *include, const char *location)
{
    location += g_str_has_prefix(location, "file:") ? strlen("file:") : 0;
    g_autofree char *folder = g_path_get_dirname(include->position.file);
    const char *bases[] = {folder, server->server_folder};
    for (size_t i = 0; i < G_N_ELEMENTS(bases); i++) {
        g_autofree char *path = g_strdelimit(path_from(bases[i], location), "\\", '/');
        if (g_file_test(path, G_FILE_TEST_EXISTS))
            return g_steal_pointer(&path);
    }
    return NULL;
}

// NOLINTBEGIN(misc-no-recursion): INCLUDE_DEPTH_MAX bounds the depth.
static bool read_file(ServerFiles *server, const char *path, Element *into, Conflict conflict,
                      GError **error);

static bool read_folder(ServerFiles *server, const char *folder, Element *into, Conflict conflict,
                        GError **error)
{
    g_autoptr(GPtrArray) paths = folder_list(folder, ".xml");
    for (guint i = 0; i < paths->len; i++)
        if (!read_file(server, paths->pdata[i], into, conflict, error))
            return false;
    return true;
}

static bool read_include(ServerFiles *server, const Element *include, Element *into, GError **error)
{
    Importer *importer = server->importer;
    const char *written = element_value(include, "location");
    const char *location =
        importer_expand(importer, "this include", written ? written : "", include->position).text;
    if (location == NULL)
        return true;
    if (strstr(location, "://") && !g_str_has_prefix(location, "file:")) {
        IMPORTER_NOTE(importer, include->position, "this include is a URL, which is not fetched");
        return true;
    }
    g_autofree char *path = *location ? find_include(server, include, location) : NULL;
    if (path == NULL) {
        bool optional = setting_is(importer_get(importer, include, "optional"), "true");
        IMPORTER_NOTE(importer, include->position, "the %sinclude %s is absent",
                      optional ? "optional " : "", importer_quote(importer, location));
        return true;
    }
    XmlSetting rule = importer_get(importer, include, "onConflict");
    Conflict conflict = setting_is(rule, "IGNORE")    ? CONFLICT_IGNORE
                        : setting_is(rule, "REPLACE") ? CONFLICT_REPLACE
                                                      : CONFLICT_MERGE;
    return g_file_test(path, G_FILE_TEST_IS_DIR) ? read_folder(server, path, into, conflict, error)
                                                 : read_file(server, path, into, conflict, error);
}

static bool read_file(ServerFiles *server, const char *path, Element *into, Conflict conflict,
                      GError **error)
{
    Importer *importer = server->importer;
    g_autofree char *real = real_path(path);
    if (server->reading->len == INCLUDE_DEPTH_MAX ||
        g_ptr_array_find_with_equal_func(server->reading, real, g_str_equal, NULL)) {
        IMPORTER_NOTE(
            importer, ((FilePosition){xml_files_keep(importer->files, path), 1, 0}),
            "the file includes itself, or includes nest too deeply; it is not read again");
        return true;
    }
    const Element *root = xml_files_read(importer->files, path, error);
    if (root == NULL)
        return false;
    if (!element_is(root, "server")) {
        bus_fail(error, BUS_ERROR_INVALID,
                 "expected a Liberty file, which starts with <server>, or a cell's folder");
        report_locate_error(error, root->position);
        return false;
    }

    /* A file's elements merge with each other before they meet the includer's. */
    Element *own = element_new(importer->files, root->name, root->position);
    g_ptr_array_add(server->reading, g_steal_pointer(&real));
    for (guint i = 0; i < root->children->len; i++) {
        Element *child = root->children->pdata[i];
        if (element_is(child, "variable"))
            define_variable(importer, child, conflict == CONFLICT_IGNORE);
        else if (!element_is(child, "include"))
            merge_child(importer, own, child, CONFLICT_MERGE);
        else if (!read_include(server, child, own, error))
            return false;
    }
    g_ptr_array_set_size(server->reading, (int)server->reading->len - 1);
    for (guint i = 0; i < own->children->len; i++)
        merge_child(importer, into, own->children->pdata[i], conflict);
    return true;
}
// NOLINTEND(misc-no-recursion)

Element *liberty_read_server(Importer *importer, const char *server_xml, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(server_xml);
    g_autofree char *defaults = g_build_filename(folder, "configDropins", "defaults", NULL);
    g_autofree char *overrides = g_build_filename(folder, "configDropins", "overrides", NULL);
    g_autoptr(GPtrArray) reading = g_ptr_array_new_with_free_func(free);
    ServerFiles server = {importer, folder, reading};
    importer->variables = variables_load(importer->files, folder, importer->notes);
    FilePosition start = {xml_files_keep(importer->files, server_xml), 1, 0};
    Element *root = element_new(importer->files, "server", start);
    bool read = read_folder(&server, defaults, root, CONFLICT_MERGE, error) &&
                read_file(&server, server_xml, root, CONFLICT_MERGE, error) &&
                read_folder(&server, overrides, root, CONFLICT_MERGE, error);
    return read ? root : NULL;
}
