#include "config/websphere/importer.h"
#include "busmodel/topology/address.h"

enum { FIRST_PORT = 5672 };

static const char *const CONNECTOR_QUEUES[] = {CONNECTOR_STATE_QUEUE, CONNECTOR_REPLY_QUEUE, NULL};

Importer *importer_new(void)
{
    Importer *importer = g_new(Importer, 1);
    *importer = (Importer){
        .files = xml_files_new(),
        .notes = report_new("note"),
        .topology = topology_new(),
        .sources = name_table_new(g_free, NULL),
        .buses = g_ptr_array_new_with_free_func(g_free),
        .jndi = name_table_new(g_free, g_free),
        .adapter = g_string_new(NULL),
    };
    return importer;
}

void importer_free(Importer *importer)
{
    g_string_free(importer->adapter, true);
    g_hash_table_unref(importer->jndi);
    g_ptr_array_unref(importer->buses);
    g_hash_table_unref(importer->sources);
    topology_free(importer->topology);
    json_decref(importer->login);
    report_free(importer->notes);
    variables_free(importer->variables);
    xml_files_free(importer->files);
    g_free(importer);
}

const char *importer_quote(Importer *importer, const char *text)
{
    return report_quote(importer->notes, text);
}

XmlSetting importer_expand(Importer *importer, const char *name, const char *text,
                           FilePosition position)
{
    XmlSetting setting = {.name = name, .position = position};
    g_autoptr(GError) error = NULL;
    g_autofree char *expanded =
        importer->variables ? variables_expand(importer->variables, text, &error) : g_strdup(text);
    setting.unresolved = expanded == NULL;
    if (expanded)
        setting.text = xml_files_keep(importer->files, g_strstrip(expanded));
    else
        IMPORTER_NOTE(importer, position, "%s is not carried over: %s", name, error->message);
    return setting;
}

XmlSetting importer_get(Importer *importer, const Element *element, const char *name)
{
    const XmlAttribute *attribute = element_attribute(element, name);
    if (attribute)
        return importer_expand(importer, name, attribute->value, attribute->position);
    const Element *child = element_child(element, name);
    if (child)
        return importer_expand(importer, name, child->text->str, child->position);
    return (XmlSetting){.name = name};
}

bool setting_is(XmlSetting setting, const char *text)
{
    return setting.text && g_ascii_strcasecmp(setting.text, text) == 0;
}

const Element *importer_source(const Importer *importer, const Definition *definition)
{
    return g_hash_table_lookup(importer->sources, definition->key);
}

Definition *importer_define(Importer *importer, const Element *source, DefinitionKind kind,
                            const char *bus, const char *scope, const char *name)
{
    g_autoptr(GError) error = NULL;
    if (!name_check(kind, name ? name : "", &error)) {
        IMPORTER_NOTE(importer, source->position, "this %s is not carried over: %s",
                      definition_kind_words(kind), error->message);
        return NULL;
    }
    if (kind == DEFINITION_QUEUE && g_strv_contains(CONNECTOR_QUEUES, name)) {
        IMPORTER_NOTE(importer, source->position,
                      "queue '%s' is not carried over: it is the JMS connector's own", name);
        return NULL;
    }
    g_autoptr(Definition) definition =
        definition_new(kind, bus ? bus : name, scope, name, ORIGIN_FILE);
    const Definition *other = g_hash_table_lookup(importer->topology->definitions, definition->key);
    if (other && (other->origin != ORIGIN_SYSTEM || other->kind != kind)) {
        g_autofree char *subject = definition_describe(definition);
        IMPORTER_NOTE(importer, source->position,
                      "%s is not carried over: the %s of that name comes first", subject,
                      definition_kind_words(other->kind));
        return NULL;
    }
    if (kind == DEFINITION_BUS)
        g_ptr_array_add(importer->buses, g_strdup(name));
    g_hash_table_insert(importer->sources, g_strdup(definition->key), (void *)source);
    Definition *placed = definition_ref(definition);
    topology_put(importer->topology, placed);
    return placed;
}

void importer_set(Importer *importer, Definition *definition, const char *attribute,
                  XmlSetting setting)
{
    if (setting.text == NULL)
        return;
    json_auto_t *value = json_string(setting.text);
    g_autoptr(GError) error = NULL;
    if (value && definition_set(definition, attribute, value, &error))
        return;
    g_autofree char *subject = definition_describe(definition);
    IMPORTER_NOTE(importer, setting.position, "%s of %s is not carried over: %s", setting.name,
                  subject, error ? error->message : "it is not UTF-8");
}

void importer_set_text(Importer *importer, Definition *definition, const char *attribute,
                       const char *text)
{
    const Element *source = importer_source(importer, definition);
    importer_set(importer, definition, attribute,
                 (XmlSetting){attribute, text, .position = source->position});
}

void importer_set_exception(Importer *importer, Definition *definition, XmlSetting queue)
{
    if (queue.text == NULL || *queue.text == '\0' ||
        setting_is(queue, "$DEFAULT_EXCEPTION_DESTINATION") ||
        setting_is(queue, SYSTEM_EXCEPTION_DESTINATION))
        return;
    g_autofree char *address = address_format(PREFIX_NONE, queue.text, NULL, NULL);
    queue.text = address;
    importer_set(importer, definition, "exception_destination", queue);
}

void importer_retry_forever(Importer *importer, Definition *definition)
{
    json_object_set_new(definition->attributes, "max_failed_deliveries",
                        json_integer(attribute_find("max_failed_deliveries")->maximum));
}

void importer_grant(Definition *definition, const char *role, json_t *members)
{
    if (!attribute_applies(attribute_find(role), definition->kind))
        return;
    json_t *list = json_object_get(definition->attributes, role);
    if (list == NULL) {
        list = json_array();
        json_object_set_new(definition->attributes, role, list);
    }
    json_auto_t *missing = json_copy(members);
    for (size_t i = 0; i < json_array_size(list); i++)
        json_object_del(missing, json_string_value(json_array_get(list, i)));
    for (void *at = json_object_iter(missing); at; at = json_object_iter_next(missing, at))
        json_array_append_new(list, json_string(json_object_iter_key(at)));
}

void importer_add_member(Importer *importer, FilePosition position, const char *name, bool is_group,
                         json_t *members)
{
    bool reserved = strcmp(name, "everyone") == 0 || g_str_has_prefix(name, "group:");
    g_autofree char *principal = g_strconcat(is_group ? "group:" : "", name, NULL);
    if (name_check(DEFINITION_BUS, name, NULL) && (is_group || !reserved))
        json_object_set_new(members, principal, json_true());
    else
        IMPORTER_NOTE(importer, position, "%s %s is not carried over: the name is not allowed",
                      is_group ? "group" : "user", importer_quote(importer, name));
}

static bool is_bookkeeping(const char *name)
{
    return g_str_has_prefix(name, "xmi:") || g_str_has_prefix(name, "xmlns") ||
           strcmp(name, "uuid") == 0 || g_str_has_suffix(name, "Uuid");
}

void importer_note_unused(Importer *importer, const Element *element, const char *subject,
                          const char *why)
{
    /* Only names are printed: a value may be a password. */
    for (guint i = 0; element && i < element->attributes->len; i++) {
        const XmlAttribute *attribute = &g_array_index(element->attributes, XmlAttribute, i);
        if (!attribute->used && !is_bookkeeping(attribute->name))
            IMPORTER_NOTE(importer, attribute->position,
                          "attribute %s of %s is not carried over: %s",
                          importer_quote(importer, attribute->name), subject, why);
    }
    for (guint i = 0; element && i < element->children->len; i++) {
        const Element *child = element->children->pdata[i];
        if (!child->used)
            IMPORTER_NOTE(importer, child->position, "element %s of %s is not carried over: %s",
                          importer_quote(importer, child->name), subject, why);
    }
}

typedef struct {
    Importer *importer;
    GHashTable *flaws; /* For each Definition, the attribute to drop, or NULL to drop it whole. */
} Repair;

static void note_flaw(void *context, const Definition *definition, const char *name,
                      const char *message, const char *hint)
{
    Repair *repair = context;
    if (g_hash_table_contains(repair->flaws, definition))
        return;
    const Attribute *attribute = name ? attribute_find(name) : NULL;
    /* Without its bus, an alias's target would name some other destination. */
    bool whole = attribute == NULL || attribute->required || strcmp(name, "target_bus") == 0 ||
                 json_object_get(definition->attributes, name) == NULL;
    g_hash_table_insert(repair->flaws, (void *)definition, whole ? NULL : (void *)attribute);
    const Element *source = importer_source(repair->importer, definition);
    report_add(repair->importer->notes, source->position, hint, "%s, so %s%s is not carried over",
               message, whole ? "it" : "its ", whole ? "" : name);
}

static void drop_defaults(Definition *definition)
{
    for (const Attribute *attribute = ATTRIBUTES; attribute->name; attribute++) {
        const json_t *value = json_object_get(definition->attributes, attribute->name);
        g_autofree char *text = value ? attribute_format(attribute, value) : NULL;
        if (text && g_strcmp0(text, attribute->fallback) == 0)
            json_object_del(definition->attributes, attribute->name);
    }
}

void importer_finish(Importer *importer)
{
    g_autoptr(GHashTable) flaws = g_hash_table_new(NULL, NULL);
    /* Each round can break what referred to the last round's drops. */
    while (!topology_check(importer->topology, note_flaw, &(Repair){importer, flaws})) {
        GHashTableIter at;
        g_hash_table_iter_init(&at, flaws);
        for (void *definition = NULL, *attribute = NULL;
             g_hash_table_iter_next(&at, &definition, &attribute);) {
            if (attribute)
                json_object_del(((Definition *)definition)->attributes,
                                ((const Attribute *)attribute)->name);
            else
                topology_remove(importer->topology, definition);
        }
        g_hash_table_remove_all(flaws);
    }
    /* On the other kinds, a default that is written out overrides what they would inherit. */
    EACH_VALUE (Definition, definition, importer->topology->definitions)
        if (definition->kind == DEFINITION_QUEUE || definition->kind == DEFINITION_TOPIC_SPACE)
            drop_defaults(definition);
}

char *importer_url(const Importer *importer, const char *bus)
{
    guint position = 0;
    if (bus == NULL ||
        !g_ptr_array_find_with_equal_func(importer->buses, bus, g_str_equal, &position))
        position = 0;
    return g_strdup_printf("amqp://127.0.0.1:%u", FIRST_PORT + position);
}
