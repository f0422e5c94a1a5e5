#include "config/websphere/cell.h"
#include "busmodel/topology/address.h"
#include "busmodel/topology/profile.h"

#define ROLES_FILE "sib-authori?ations.xml"
enum { FOLDER_DEPTH_MAX = 10 };

typedef struct {
    Importer *importer;
    GPtrArray *paths;                  /* Of every XML file that may matter. */
    GHashTable *buses;                 /* The bus's Definition, by folder. */
    GPtrArray *destinations, *engines; /* Definitions and Elements, borrowed. */
    GHashTable *depths;                /* The highMessageThreshold that a bus sets, by bus name. */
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

bool cell_has_type(const Element *element, const char *type)
{
    const char *written = element_value(element, "xmi:type");
    const char *colon = written ? strchr(written, ':') : NULL;
    return g_strcmp0(colon ? colon + 1 : written, type) == 0;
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
static const Element *objects_of(Importer *importer, Element *root)
{
    if (element_is(root, "XMI"))
        return root;
    Element *wrapper = element_new(importer->files, "XMI", root->position);
    g_ptr_array_add(wrapper->children, root);
    return wrapper;
}

static XmlSetting unless_inherited(XmlSetting setting)
{
    if (setting_is(setting, "INHERIT") || setting_is(setting, "-1") || setting_is(setting, ""))
        setting.text = NULL;
    return setting;
}

/* An alias may inherit it from its target. */
static const char *reliability_of(Importer *importer, const Element *element,
                                  const Definition *definition)
{
    for (int hops = 0; element && hops <= CHAIN_LENGTH_MAX; hops++) {
        const char *level = unless_inherited(importer_get(importer, element, "reliability")).text;
        const char *target = definition_text(definition, "target");
        const char *bus = definition_text(definition, "target_bus");
        if (level || target == NULL)
            return level;
        definition = topology_find(importer->topology, DEFINITION_QUEUE,
                                   bus ? bus : definition->bus, NULL, target);
        element = definition ? importer_source(importer, definition) : NULL;
    }
    return NULL;
}

static void import_reliability(Importer *importer, const Element *element, Definition *definition)
{
    const char *level = reliability_of(importer, element, definition);
    XmlSetting ceiling = unless_inherited(importer_get(importer, element, "maxReliability"));
    if (setting_is(importer_get(importer, element, "overrideOfQOSByProducerAllowed"), "false")) {
        bool is_volatile = level && strcasestr(level, "NONPERSISTENT");
        importer_set_text(importer, definition, "delivery_mode",
                          is_volatile ? "nonpersistent" : "persistent");
    }
    g_autofree char *subject = definition_describe(definition);
    if (ceiling.text && !setting_is(ceiling, "ASSURED_PERSISTENT"))
        IMPORTER_NOTE(importer, ceiling.position,
                      "maxReliability of %s is not carried over: busbridge has no ceiling on it",
                      subject);
}

static void import_exception(Importer *importer, const Element *element, Definition *definition)
{
    XmlSetting queue = importer_get(importer, element, "exceptionDestination");
    if (setting_is(queue, ""))
        importer_retry_forever(importer, definition);
    else if (queue.text && !g_str_has_prefix(queue.text, SYSTEM_EXCEPTION_DESTINATION "."))
        importer_set_exception(importer, definition, queue);
}

static void import_routing_path(Importer *importer, const Element *element, Definition *definition)
{
    json_auto_t *path = json_array();
    guint at = 0;
    for (const Element *hop = NULL;
         (hop = element_next(element, "defaultForwardRoutingPath", &at));) {
        const char *bus = unless_inherited(importer_get(importer, hop, "bus")).text;
        const char *name = importer_get(importer, hop, "destination").text;
        g_autofree char *address = address_format(
            PREFIX_NONE, name ? name : "", g_strcmp0(bus, definition->bus) == 0 ? NULL : bus, NULL);
        json_array_append_new(path, json_string(address));
    }
    g_autofree char *text = attribute_format(attribute_find("forward_routing_path"), path);
    importer_set_text(importer, definition, "forward_routing_path",
                      json_array_size(path) ? text : NULL);
}

#define MEDIATED_PROPERTY "busbridgeMediated"

/* A mediation is a program. It gets a queue in front of its destination, which keeps its name. */
static void import_mediation(Importer *importer, const Element *reference, Definition *definition)
{
    g_autofree char *name = g_strconcat(definition->name, ".Mediation", NULL);
    g_autofree char *address = address_format(PREFIX_NONE, name, NULL, NULL);
    g_autofree char *subject = definition_describe(definition);
    Definition *front =
        importer_define(importer, reference, DEFINITION_QUEUE, definition->bus, NULL, name);
    json_auto_t *rules = json_pack("[{ss ss} {s[s]}]", "when", MEDIATED_PROPERTY " IS NULL",
                                   "route_to", address, "remove", MEDIATED_PROPERTY);
    if (front == NULL || !definition_set(definition, "mediations", rules, NULL)) {
        IMPORTER_NOTE(importer, reference->position,
                      "the mediation of %s is not carried over: its messages arrive unmediated",
                      subject);
        return;
    }
    /* The bus's default roles may be wider than the destination's. */
    for (const char *const *role = (const char *const[]){"senders", "receivers", "browsers", NULL};
         *role; role++)
        json_object_set_new(front->attributes, *role, json_array());
    definition_set(front, "max_depth", json_object_get(definition->attributes, "max_depth"), NULL);
    definition_set(front, "strict_order", json_object_get(definition->attributes, "strict_order"),
                   NULL);
    IMPORTER_NOTE(importer, reference->position,
                  "the mediation of %s is a program, so its messages wait on queue %s: write rules "
                  "in its place, or send them on from there with the property " MEDIATED_PROPERTY
                  " set, as one of its receivers",
                  subject, importer_quote(importer, name));
}

static void import_attributes(Importer *importer, const Element *element, Definition *definition)
{
    static const struct {
        const char *theirs, *ours;
    } SAME[] = {
        {"description", "description"},

        {"maxFailedDeliveries", "max_failed_deliveries"},
        {"sendAllowed", "send_allowed"},
        {"receiveAllowed", "receive_allowed"},
        {"receiveExclusive", "receive_exclusive"},
        {"maintainStrictMessageOrder", "strict_order"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(SAME); i++)
        importer_set(importer, definition, SAME[i].ours,
                     unless_inherited(importer_get(importer, element, SAME[i].theirs)));
    /* The bus's default, 0, never reaches a JMS message. Here it would put normal messages last. */
    XmlSetting priority = unless_inherited(importer_get(importer, element, "defaultPriority"));
    if (!setting_is(priority, "0"))
        importer_set(importer, definition, "default_priority", priority);
    import_reliability(importer, element, definition);
    import_exception(importer, element, definition);
    import_routing_path(importer, element, definition);

    g_autofree char *subject = definition_describe(definition);
    const Element *mediation = element_child(element, "destinationMediationRef");
    if (setting_is(importer_get(importer, mediation, "enabled"), "false"))
        IMPORTER_NOTE(importer, mediation->position,
                      "the mediation of %s is not carried over: it is disabled", subject);
    else if (mediation)
        import_mediation(importer, mediation, definition);
    guint at = 0;
    for (const Element *point = NULL;
         (point = element_next(element, "localizationPointRefs", &at));)
        if (element_value(point, "mqServer"))
            IMPORTER_NOTE(importer, point->position,
                          "%s lives on an IBM MQ server, but is local here", subject);
    importer_note_unused(importer, element, subject, NO_COUNTERPART);
}

static Definition *define_alias(Importer *importer, const Element *element, const char *bus,
                                const char *name)
{
    const char *own_bus = unless_inherited(importer_get(importer, element, "bus")).text;
    if (own_bus && strcmp(own_bus, bus) != 0) {
        IMPORTER_NOTE(importer, element->position,
                      "alias %s is not carried over: it renames a destination of bus %s",
                      importer_quote(importer, name ? name : ""),
                      importer_quote(importer, own_bus));
        return NULL;
    }
    Definition *alias = importer_define(importer, element, DEFINITION_ALIAS, bus, NULL, name);
    XmlSetting target_bus = unless_inherited(importer_get(importer, element, "targetBus"));
    if (alias && g_strcmp0(target_bus.text, bus) != 0)
        importer_set(importer, alias, "target_bus", target_bus);
    if (alias)
        importer_set(importer, alias, "target",
                     importer_get(importer, element, "targetIdentifier"));
    return alias;
}

static Definition *define_local(Cell *cell, const Element *element, const char *bus,
                                const char *name)
{
    Importer *importer = cell->importer;
    /* Each engine's exception destination becomes the bus's one. */
    if (name && g_str_has_prefix(name, SYSTEM_EXCEPTION_DESTINATION "."))
        return NULL;
    DefinitionKind kind =
        element_is(element, "SIBQueue") ? DEFINITION_QUEUE : DEFINITION_TOPIC_SPACE;
    Definition *definition = importer_define(importer, element, kind, bus, NULL, name);
    if (definition) {

        importer_set_text(importer, definition, "max_depth", WEBSPHERE_MAX_DEPTH);
        importer_set_text(importer, definition, "max_depth",
                          g_hash_table_lookup(cell->depths, bus));
    }
    return definition;
}

static Definition *bus_of_file(Cell *cell, const Element *source, const char *name)
{
    g_autofree char *relative = g_path_get_dirname(source->position.file);
    g_autofree char *folder = g_canonicalize_filename(relative, NULL);
    if (!g_hash_table_contains(cell->buses, folder)) {
        g_autofree char *base = g_path_get_basename(folder);
        g_hash_table_insert(cell->buses, g_strdup(folder),
                            importer_define(cell->importer, source, DEFINITION_BUS, NULL, NULL,
                                            name ? name : base));
    }
    return g_hash_table_lookup(cell->buses, folder);
}

static void import_destination(Cell *cell, const Element *element)
{
    Importer *importer = cell->importer;
    const Definition *bus = bus_of_file(cell, element, NULL);
    const char *name = element_value(element, "identifier");
    Definition *definition = NULL;
    if (bus == NULL)
        return;
    if (element_is(element, "SIBQueue") || element_is(element, "SIBTopicSpace")) {
        definition = define_local(cell, element, bus->name, name);
    } else if (element_is(element, "SIBDestinationAlias")) {
        definition = define_alias(importer, element, bus->name, name);
    } else if (element_is(element, "SIBDestinationForeign")) {
        definition = importer_define(importer, element, DEFINITION_FOREIGN_DESTINATION, bus->name,
                                     element_value(element, "bus"), name);
    } else {
        IMPORTER_NOTE(importer, element->position,
                      "%s %s is not carried over: busbridge has no such destination",
                      importer_quote(importer, element->name),
                      importer_quote(importer, name ? name : ""));
    }
    if (definition)
        g_ptr_array_add(cell->destinations, definition);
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

/* Only bridges map topic spaces. From the JMS connector, a pull of all topics does the same. */
static void import_mapping(Importer *importer, const Element *entry, const Definition *foreign)
{
    const char *remote = element_value(entry, "remoteTopicSpace");
    XmlSetting local = importer_get(importer, entry, "localTopicSpace");
    bool pulls = profile_of(foreign)->connector && remote && local.text;
    g_autofree char *from = pulls ? address_format(PREFIX_TOPIC, "//.", NULL, remote) : NULL;
    g_autofree char *to = pulls ? address_format(PREFIX_TOPIC, "", NULL, local.text) : NULL;
    Definition *definition =
        importer_define(importer, entry, pulls ? DEFINITION_PULL : DEFINITION_MAPPING, foreign->bus,
                        foreign->name, pulls ? from : remote);
    if (definition && pulls)
        importer_set_text(importer, definition, "to", to);
    else if (definition)
        importer_set(importer, definition, "local", local);
}

static void import_link(Importer *importer, const Element *link, Definition *foreign)
{
    const Element *reference = element_child(link, "linkRef");
    if (reference)
        import_exception(importer, reference, foreign);
    const Element *map = element_child(link, "topicSpaceMapping");
    guint at = 0;
    for (const Element *entry = NULL; (entry = element_next(map, "topicSpaceMapEntry", &at));)
        import_mapping(importer, entry, foreign);
    element_value(link, "name");
    g_autofree char *subject = definition_describe(foreign);
    importer_note_unused(importer, link, subject, NO_COUNTERPART);
}

static void import_foreign_bus(Importer *importer, const Element *parent, const Element *element,
                               const char *bus)
{
    Definition *foreign = importer_define(importer, element, DEFINITION_FOREIGN_BUS, bus, NULL,
                                          element_value(element, "name"));
    if (foreign == NULL)
        return;
    g_autofree char *subject = definition_describe(foreign);
    const char *next_hop = next_hop_of(parent, element);
    importer_set_text(importer, foreign, "next_hop", next_hop);
    const Element *link = element_child(element, "virtualLink");
    bool is_mq = cell_has_type(link, "SIBVirtualMQLink"); /* cell_engines.c finishes those. */
    bool is_outside = next_hop == NULL && !topology_linked_bus(importer->topology, foreign);
    if (is_outside)
        importer_set_text(importer, foreign, "kind", "jms");
    if (is_outside && !is_mq) {
        IMPORTER_NOTE(importer, element->position,
                      "the link to %s is not carried over: it has kind jms, and waits for the JMS "
                      "connector; give it a url instead if that bus speaks AMQP",
                      subject);
    }
    import_link(importer, link, foreign);
    const Element *defaults = element_child(element, "destinationDefault");
    if (defaults)
        import_attributes(importer, defaults, foreign);
    /* A closed foreign bus outranks its destination defaults. */
    XmlSetting allowed = importer_get(importer, element, "sendAllowed");
    importer_set(importer, foreign, "description", importer_get(importer, element, "description"));
    if (!setting_is(allowed, "true"))
        importer_set(importer, foreign, "send_allowed", allowed);
    importer_note_unused(importer, element, subject, NO_COUNTERPART);
}

static void name_bus(Cell *cell, const Element *element)
{
    if (element_is(element, "SIBus"))
        bus_of_file(cell, element, element_value(element, "name"));
}

static void import_bus(Cell *cell, const Element *element)
{
    Importer *importer = cell->importer;
    Definition *bus = element_is(element, "SIBus") ? bus_of_file(cell, element, NULL) : NULL;
    if (bus == NULL)
        return;
    element_value(element, "name");
    element_value(element, "secure"); /* Read with the roles. */
    importer_set(importer, bus, "description",
                 unless_inherited(importer_get(importer, element, "description")));
    g_hash_table_insert(cell->depths, bus->name,
                        (void *)element_value(element, "highMessageThreshold"));
    guint at = 0;
    for (const Element *foreign = NULL; (foreign = element_next(element, "foreignBus", &at));)
        import_foreign_bus(importer, element, foreign, bus->name);
    g_autofree char *subject = definition_describe(bus);
    importer_note_unused(importer, element, subject, NO_COUNTERPART);
}

static void add_engine(Cell *cell, const Element *engine)
{
    g_ptr_array_add(cell->engines, (void *)engine);
}

static void import_roles(Cell *cell, const Element *element)
{
    Definition *bus = bus_of_file(cell, element, NULL);
    if (bus && element_is(element, "SIBAuthSpace"))
        cell_import_roles(cell->importer, element, bus);
}

static void import_resources(Cell *cell, const Element *element)
{
    cell_import_resources(cell->importer, element);
}

static bool read_each(Cell *cell, const char *name, void (*import)(Cell *, const Element *),
                      GError **error)
{
    for (guint i = 0; i < cell->paths->len; i++) {
        if (!is_named(cell->paths->pdata[i], name))
            continue;
        Element *root = xml_files_read(cell->importer->files, cell->paths->pdata[i], error);
        if (root == NULL)
            return false;
        const GPtrArray *objects = objects_of(cell->importer, root)->children;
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
            !is_named(path, "sib-engines.xml") && !is_named(path, ROLES_FILE))
            IMPORTER_NOTE(cell->importer,
                          ((FilePosition){xml_files_keep(cell->importer->files, path), 1, 0}),
                          "this file is not carried over");
    }
}

bool cell_import(Importer *importer, const char *folder, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GHashTable) buses = name_table_new(g_free, NULL);
    g_autoptr(GHashTable) depths = name_table_new(NULL, NULL);
    g_autoptr(GPtrArray) destinations = g_ptr_array_new();
    g_autoptr(GPtrArray) engines = g_ptr_array_new();
    Cell cell = {importer, paths, buses, destinations, engines, depths};
    collect(&cell, folder, 0);
    /* Every bus is named first, so that links between them are recognised. */
    if (!read_each(&cell, "sib-bus.xml", name_bus, error) ||
        !read_each(&cell, "sib-bus.xml", import_bus, error) ||
        !read_each(&cell, "sib-destinations.xml", import_destination, error) ||
        !read_each(&cell, "sib-engines.xml", add_engine, error) ||
        !read_each(&cell, ROLES_FILE, import_roles, error))
        return false;
    /* Only now, as an alias may come before the target that it inherits from. */
    for (guint i = 0; i < destinations->len; i++)
        import_attributes(importer, importer_source(importer, destinations->pdata[i]),
                          destinations->pdata[i]);
    cell_import_engines(importer, engines);
    if (importer->buses->len == 0) {
        bus_fail(error, BUS_ERROR_NOT_FOUND,
                 "found no server.xml in this folder, and no bus in a sib-bus.xml or "
                 "sib-destinations.xml below it");
        report_locate_error(error, (FilePosition){.file = folder});
        return false;
    }
    note_unread_files(&cell);
    importer_finish(importer);
    return read_each(&cell, "resources.xml", import_resources, error);
}
