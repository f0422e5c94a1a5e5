#include "config/websphere/cell.h"
#include "busmodel/topology/address.h"

#define NO_COUNTERPART "busbridge has no such setting"
enum { FOLDER_DEPTH_MAX = 10 };

typedef struct {
    Draft *draft;
    GPtrArray *paths;   /* Of every XML file that may matter. */
    GHashTable *buses;  /* The bus's Definition, by folder. */
    GHashTable *depths; /* The highMessageThreshold that a bus sets, by bus name. */
} Cell;

static bool is_named(const char *path, const char *name)
{
    g_autofree char *base = g_path_get_basename(path);
    return g_pattern_match_simple(name, base);
}

bool cell_is_bus_file(const char *path)
{
    return is_named(path, "sib-bus.xml") || is_named(path, "sib-destinations.xml");
}

// NOLINTNEXTLINE(misc-no-recursion): FOLDER_DEPTH_MAX bounds it.
static void collect(Cell *cell, const char *folder, int depth)
{
    g_autoptr(GPtrArray) paths = folder_list(folder, "");
    for (guint i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        if (is_named(path, "sib-*.xml") || is_named(path, "resources.xml"))
            g_ptr_array_add(cell->paths, g_strdup(path));
        else if (depth < FOLDER_DEPTH_MAX && !is_named(path, "templates") &&
                 !g_file_test(path, G_FILE_TEST_IS_SYMLINK))
            collect(cell, path, depth + 1);
    }
}

/* A file with one object has it as its root. */
static const Element *objects_of(Draft *draft, Element *root)
{
    if (element_is(root, "XMI"))
        return root;
    Element *wrapper = element_new(draft->files, "XMI", root->place);
    g_ptr_array_add(wrapper->children, root);
    return wrapper;
}

static Setting unless_inherited(Setting setting)
{
    if (setting_is(setting, "INHERIT") || setting_is(setting, "-1") || setting_is(setting, ""))
        setting.text = NULL;
    return setting;
}

static void import_reliability(Draft *draft, const Element *element, Definition *definition)
{
    Setting level = unless_inherited(draft_get(draft, element, "reliability"));
    Setting ceiling = unless_inherited(draft_get(draft, element, "maxReliability"));
    if (setting_is(draft_get(draft, element, "overrideOfQOSByProducerAllowed"), "false")) {
        bool is_volatile = level.text && strcasestr(level.text, "NONPERSISTENT");
        draft_set_text(draft, definition, "delivery_mode",
                       is_volatile ? "nonpersistent" : "persistent");
    }
    g_autofree char *subject = definition_describe(definition);
    if (ceiling.text && !setting_is(ceiling, "ASSURED_PERSISTENT"))
        DRAFT_NOTE(draft, ceiling.place,
                   "maxReliability of %s is not carried over: busbridge has no ceiling on it",
                   subject);
}

static void import_exception(Draft *draft, const Element *element, Definition *definition)
{
    Setting queue = draft_get(draft, element, "exceptionDestination");
    if (setting_is(queue, ""))
        draft_retry_forever(draft, definition);
    else if (queue.text && !g_str_has_prefix(queue.text, SYSTEM_EXCEPTION_DESTINATION "."))
        draft_set_exception(draft, definition, queue);
}

static void import_routing_path(Draft *draft, const Element *element, Definition *definition)
{
    json_auto_t *path = json_array();
    guint at = 0;
    for (const Element *hop = NULL;
         (hop = element_next(element, "defaultForwardRoutingPath", &at));) {
        const char *bus = unless_inherited(draft_get(draft, hop, "bus")).text;
        const char *name = draft_get(draft, hop, "destination").text;
        g_autofree char *address = address_format(
            PREFIX_NONE, name ? name : "", g_strcmp0(bus, definition->bus) == 0 ? NULL : bus, NULL);
        json_array_append_new(path, json_string(address));
    }
    g_autofree char *text = attribute_format(attribute_find("forward_routing_path"), path);
    draft_set_text(draft, definition, "forward_routing_path", json_array_size(path) ? text : NULL);
}

static void import_attributes(Draft *draft, const Element *element, Definition *definition)
{
    static const struct {
        const char *theirs, *ours;
    } SAME[] = {
        {"description", "description"},
        {"defaultPriority", "default_priority"},
        {"maxFailedDeliveries", "max_failed_deliveries"},
        {"sendAllowed", "send_allowed"},
        {"receiveAllowed", "receive_allowed"},
        {"receiveExclusive", "receive_exclusive"},
        {"maintainStrictMessageOrder", "strict_order"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(SAME); i++)
        draft_set(draft, definition, SAME[i].ours,
                  unless_inherited(draft_get(draft, element, SAME[i].theirs)));
    import_reliability(draft, element, definition);
    import_exception(draft, element, definition);
    import_routing_path(draft, element, definition);

    g_autofree char *subject = definition_describe(definition);
    const Element *mediation = element_child(element, "destinationMediationRef");
    if (mediation)
        DRAFT_NOTE(draft, mediation->place,
                   "the mediation of %s is not carried over: its messages arrive unmediated",
                   subject);
    guint at = 0;
    for (const Element *point = NULL;
         (point = element_next(element, "localizationPointRefs", &at));)
        if (element_value(point, "mqServer"))
            DRAFT_NOTE(draft, point->place, "%s lives on an IBM MQ server, but is local here",
                       subject);
    draft_note_unused(draft, element, subject, NO_COUNTERPART);
}

static Definition *define_alias(Draft *draft, const Element *element, const char *bus,
                                const char *name)
{
    const char *own_bus = unless_inherited(draft_get(draft, element, "bus")).text;
    if (own_bus && strcmp(own_bus, bus) != 0) {
        DRAFT_NOTE(draft, element->place,
                   "alias %s is not carried over: it renames a destination of bus %s",
                   draft_quote(draft, name ? name : ""), draft_quote(draft, own_bus));
        return NULL;
    }
    Definition *alias = draft_define(draft, element, DEFINITION_ALIAS, bus, NULL, name);
    Setting target_bus = unless_inherited(draft_get(draft, element, "targetBus"));
    if (alias && g_strcmp0(target_bus.text, bus) != 0)
        draft_set(draft, alias, "target_bus", target_bus);
    if (alias)
        draft_set(draft, alias, "target", draft_get(draft, element, "targetIdentifier"));
    return alias;
}

static Definition *define_local(Cell *cell, const Element *element, const char *bus,
                                const char *name)
{
    Draft *draft = cell->draft;
    /* Each engine's exception destination becomes the bus's one. */
    if (name && g_str_has_prefix(name, SYSTEM_EXCEPTION_DESTINATION "."))
        return NULL;
    DefinitionKind kind =
        element_is(element, "SIBQueue") ? DEFINITION_QUEUE : DEFINITION_TOPIC_SPACE;
    Definition *definition = draft_define(draft, element, kind, bus, NULL, name);
    if (definition) {
        draft_set_text(draft, definition, "default_priority", WEBSPHERE_PRIORITY);
        draft_set_text(draft, definition, "max_depth", WEBSPHERE_MAX_DEPTH);
        draft_set_text(draft, definition, "max_depth", g_hash_table_lookup(cell->depths, bus));
    }
    return definition;
}

static Definition *bus_of_file(Cell *cell, const Element *source, const char *name)
{
    g_autofree char *relative = g_path_get_dirname(source->place.file);
    g_autofree char *folder = g_canonicalize_filename(relative, NULL);
    if (!g_hash_table_contains(cell->buses, folder)) {
        g_autofree char *base = g_path_get_basename(folder);
        g_hash_table_insert(
            cell->buses, g_strdup(folder),
            draft_define(cell->draft, source, DEFINITION_BUS, NULL, NULL, name ? name : base));
    }
    return g_hash_table_lookup(cell->buses, folder);
}

static void import_destination(Cell *cell, const Element *element)
{
    Draft *draft = cell->draft;
    const Definition *bus = bus_of_file(cell, element, NULL);
    const char *name = element_value(element, "identifier");
    Definition *definition = NULL;
    if (bus == NULL)
        return;
    if (element_is(element, "SIBQueue") || element_is(element, "SIBTopicSpace")) {
        definition = define_local(cell, element, bus->name, name);
    } else if (element_is(element, "SIBDestinationAlias")) {
        definition = define_alias(draft, element, bus->name, name);
    } else if (element_is(element, "SIBDestinationForeign")) {
        definition = draft_define(draft, element, DEFINITION_FOREIGN_DESTINATION, bus->name,
                                  element_value(element, "bus"), name);
    } else {
        DRAFT_NOTE(draft, element->place,
                   "%s %s is not carried over: busbridge has no such destination",
                   draft_quote(draft, element->name), draft_quote(draft, name ? name : ""));
    }
    if (definition)
        import_attributes(draft, element, definition);
}

/* The reference is an XMI id, in an attribute or in a child's href; or else a name. */
static const char *next_hop_of(const Element *bus, const Element *foreign)
{
    const char *reference = element_value(foreign, "nextHop");
    const char *href = element_value(element_child(foreign, "nextHop"), "href");
    if (href && strchr(href, '#'))
        reference = strchr(href, '#') + 1;
    guint at = 0;
    for (const Element *other = NULL; reference && (other = element_next(bus, "foreignBus", &at));)
        if (g_strcmp0(element_value(other, "xmi:id"), reference) == 0)
            return element_value(other, "name");
    return reference;
}

static void import_link(Draft *draft, const Element *link, Definition *foreign)
{
    const Element *reference = element_child(link, "linkRef");
    if (reference)
        import_exception(draft, reference, foreign);
    const Element *map = element_child(link, "topicSpaceMap");
    for (guint i = 0; map && i < map->children->len; i++) {
        const Element *entry = map->children->pdata[i];
        Definition *mapping =
            draft_define(draft, entry, DEFINITION_MAPPING, foreign->bus, foreign->name,
                         element_value(entry, "remoteTopicSpaceName"));
        if (mapping)
            draft_set(draft, mapping, "local", draft_get(draft, entry, "localTopicSpaceName"));
    }
    element_value(link, "name");
    g_autofree char *subject = definition_describe(foreign);
    draft_note_unused(draft, link, subject, NO_COUNTERPART);
}

static void import_foreign_bus(Draft *draft, const Element *parent, const Element *element,
                               const char *bus)
{
    Definition *foreign = draft_define(draft, element, DEFINITION_FOREIGN_BUS, bus, NULL,
                                       element_value(element, "name"));
    if (foreign == NULL)
        return;
    g_autofree char *subject = definition_describe(foreign);
    const char *next_hop = next_hop_of(parent, element);
    draft_set_text(draft, foreign, "next_hop", next_hop);
    if (next_hop == NULL && !topology_linked_bus(draft->topology, foreign)) {
        draft_set_text(draft, foreign, "kind", "jms");
        DRAFT_NOTE(draft, element->place,
                   "the link to %s is not carried over: it has kind jms, and waits for the JMS "
                   "connector; give it a url instead if the far side speaks AMQP",
                   subject);
    }
    import_link(draft, element_child(element, "virtualLink"), foreign);
    const Element *defaults = element_child(element, "destinationDefault");
    if (defaults)
        import_attributes(draft, defaults, foreign);
    /* A closed foreign bus outranks its destination defaults. */
    Setting allowed = draft_get(draft, element, "sendAllowed");
    draft_set(draft, foreign, "description", draft_get(draft, element, "description"));
    if (!setting_is(allowed, "true"))
        draft_set(draft, foreign, "send_allowed", allowed);
    draft_note_unused(draft, element, subject, NO_COUNTERPART);
}

static void name_bus(Cell *cell, const Element *element)
{
    if (element_is(element, "SIBus"))
        bus_of_file(cell, element, element_value(element, "name"));
}

static void import_bus(Cell *cell, const Element *element)
{
    Draft *draft = cell->draft;
    Definition *bus = element_is(element, "SIBus") ? bus_of_file(cell, element, NULL) : NULL;
    if (bus == NULL)
        return;
    element_value(element, "name");
    draft_set(draft, bus, "description",
              unless_inherited(draft_get(draft, element, "description")));
    g_hash_table_insert(cell->depths, bus->name,
                        (void *)element_value(element, "highMessageThreshold"));
    guint at = 0;
    for (const Element *foreign = NULL; (foreign = element_next(element, "foreignBus", &at));)
        import_foreign_bus(draft, element, foreign, bus->name);
    g_autofree char *subject = definition_describe(bus);
    draft_note_unused(draft, element, subject, NO_COUNTERPART);
}

static void import_engine(Cell *cell, const Element *engine)
{
    Draft *draft = cell->draft;
    const char *bus = element_value(engine, "busName");
    if (bus == NULL && draft->buses->len == 1)
        bus = draft->buses->pdata[0];
    guint at = 0;
    for (const Element *point = NULL; (point = element_next(engine, "localizationPoints", &at));) {
        const char *identifier = element_value(point, "identifier");
        const char *end = identifier ? strrchr(identifier, '@') : NULL;
        g_autofree char *name = end ? g_strndup(identifier, (size_t)(end - identifier)) : NULL;
        Definition *found =
            name && bus ? topology_find(draft->topology, DEFINITION_QUEUE, bus, NULL, name) : NULL;
        Setting allowed = draft_get(draft, point, "sendAllowed");
        if (found && found->origin == ORIGIN_FILE) {
            draft_set(draft, found, "max_depth", draft_get(draft, point, "highMessageThreshold"));
            if (setting_is(allowed, "false"))
                draft_set(draft, found, "send_allowed", allowed);
        } else if (!g_str_has_prefix(name ? name : "", SYSTEM_EXCEPTION_DESTINATION)) {
            DRAFT_NOTE(draft, point->place,
                       "queue point %s is not carried over: its destination is unknown",
                       draft_quote(draft, identifier ? identifier : ""));
        }
    }
    element_value(engine, "name");
    draft_note_unused(draft, engine, "a messaging engine", NO_COUNTERPART);
}

static void import_resources(Cell *cell, const Element *element)
{
    cell_import_resources(cell->draft, element);
}

static bool read_each(Cell *cell, const char *name, void (*import)(Cell *, const Element *),
                      GError **error)
{
    for (guint i = 0; i < cell->paths->len; i++) {
        if (!is_named(cell->paths->pdata[i], name))
            continue;
        Element *root = xml_files_read(cell->draft->files, cell->paths->pdata[i], error);
        if (root == NULL)
            return false;
        const GPtrArray *objects = objects_of(cell->draft, root)->children;
        for (guint j = 0; j < objects->len; j++)
            import(cell, objects->pdata[j]);
    }
    return true;
}

static void note_unread_files(Cell *cell)
{
    for (guint i = 0; i < cell->paths->len; i++) {
        const char *path = cell->paths->pdata[i];
        if (is_named(path, "sib-*") && !cell_is_bus_file(path) &&
            !is_named(path, "sib-engines.xml"))
            DRAFT_NOTE(cell->draft, ((Place){xml_files_keep(cell->draft->files, path), 1, 0}),
                       "this file is not carried over");
    }
}

bool cell_import(Draft *draft, const char *folder, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) buses = name_table_new(g_free, NULL);
    g_autoptr(GHashTable) depths = name_table_new(NULL, NULL);
    Cell cell = {draft, paths, buses, depths};
    collect(&cell, folder, 0);
    /* Every bus is named first, so that links between them are recognised. */
    if (!read_each(&cell, "sib-bus.xml", name_bus, error) ||
        !read_each(&cell, "sib-bus.xml", import_bus, error) ||
        !read_each(&cell, "sib-destinations.xml", import_destination, error) ||
        !read_each(&cell, "sib-engines.xml", import_engine, error))
        return false;
    if (draft->buses->len == 0) {
        bus_fail(error, BUS_ERROR_NOT_FOUND,
                 "found no server.xml in this folder, and no bus in a sib-bus.xml or "
                 "sib-destinations.xml below it");
        report_locate_error(error, (Place){.file = folder});
        return false;
    }
    note_unread_files(&cell);
    draft_finish(draft);
    return read_each(&cell, "resources.xml", import_resources, error);
}
