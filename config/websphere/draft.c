#include "config/websphere/draft.h"
#include "busmodel/topology/address.h"

enum { FIRST_PORT = 5672 };

Draft *draft_new(void)
{
    Draft *draft = g_new(Draft, 1);
    *draft = (Draft){
        .files = xml_files_new(),
        .notes = report_new("note"),
        .topology = topology_new(),
        .sources = name_table_new(g_free, NULL),
        .buses = g_ptr_array_new_with_free_func(g_free),
        .jndi = name_table_new(g_free, g_free),
    };
    return draft;
}

void draft_free(Draft *draft)
{
    g_hash_table_unref(draft->jndi);
    g_ptr_array_unref(draft->buses);
    g_hash_table_unref(draft->sources);
    topology_free(draft->topology);
    report_free(draft->notes);
    variables_free(draft->variables);
    xml_files_free(draft->files);
    g_free(draft);
}

const char *draft_quote(Draft *draft, const char *text)
{
    return report_quote(draft->notes, text);
}

Setting draft_expand(Draft *draft, const char *name, const char *text, Place place)
{
    Setting setting = {.name = name, .place = place};
    g_autoptr(GError) error = NULL;
    g_autofree char *expanded =
        draft->variables ? variables_expand(draft->variables, text, &error) : g_strdup(text);
    setting.unresolved = expanded == NULL;
    if (expanded)
        setting.text = xml_files_keep(draft->files, g_strstrip(expanded));
    else
        DRAFT_NOTE(draft, place, "%s is not carried over: %s", name, error->message);
    return setting;
}

Setting draft_get(Draft *draft, const Element *element, const char *name)
{
    const XmlAttribute *attribute = element_attribute(element, name);
    if (attribute)
        return draft_expand(draft, name, attribute->value, attribute->place);
    const Element *child = element_child(element, name);
    if (child)
        return draft_expand(draft, name, child->text->str, child->place);
    return (Setting){.name = name};
}

bool setting_is(Setting setting, const char *text)
{
    return setting.text && g_ascii_strcasecmp(setting.text, text) == 0;
}

Definition *draft_define(Draft *draft, const Element *source, DefinitionKind kind, const char *bus,
                         const char *scope, const char *name)
{
    g_autoptr(GError) error = NULL;
    if (!name_check(kind, name ? name : "", &error)) {
        DRAFT_NOTE(draft, source->place, "this %s is not carried over: %s",
                   definition_kind_words(kind), error->message);
        return NULL;
    }
    g_autoptr(Definition) definition =
        definition_new(kind, bus ? bus : name, scope, name, ORIGIN_FILE);
    const Definition *other = g_hash_table_lookup(draft->topology->definitions, definition->key);
    if (other && (other->origin != ORIGIN_SYSTEM || other->kind != kind)) {
        g_autofree char *subject = definition_describe(definition);
        DRAFT_NOTE(draft, source->place, "%s is not carried over: the %s of that name comes first",
                   subject, definition_kind_words(other->kind));
        return NULL;
    }
    if (kind == DEFINITION_BUS)
        g_ptr_array_add(draft->buses, g_strdup(name));
    g_hash_table_insert(draft->sources, g_strdup(definition->key), (void *)source);
    Definition *placed = definition_ref(definition);
    topology_put(draft->topology, placed);
    return placed;
}

void draft_set(Draft *draft, Definition *definition, const char *attribute, Setting setting)
{
    if (setting.text == NULL)
        return;
    json_auto_t *value = json_string(setting.text);
    g_autoptr(GError) error = NULL;
    if (value && definition_set(definition, attribute, value, &error))
        return;
    g_autofree char *subject = definition_describe(definition);
    DRAFT_NOTE(draft, setting.place, "%s of %s is not carried over: %s", setting.name, subject,
               error ? error->message : "it is not UTF-8");
}

void draft_set_text(Draft *draft, Definition *definition, const char *attribute, const char *text)
{
    const Element *source = g_hash_table_lookup(draft->sources, definition->key);
    draft_set(draft, definition, attribute, (Setting){attribute, text, .place = source->place});
}

void draft_set_exception(Draft *draft, Definition *definition, Setting queue)
{
    if (queue.text == NULL || *queue.text == '\0' ||
        setting_is(queue, "$DEFAULT_EXCEPTION_DESTINATION") ||
        setting_is(queue, SYSTEM_EXCEPTION_DESTINATION))
        return;
    g_autofree char *address = address_format(PREFIX_NONE, queue.text, NULL, NULL);
    queue.text = address;
    draft_set(draft, definition, "exception_destination", queue);
}

void draft_retry_forever(Draft *draft, Definition *definition)
{
    json_object_set_new(definition->attributes, "max_failed_deliveries",
                        json_integer(attribute_find("max_failed_deliveries")->maximum));
}

static bool is_bookkeeping(const char *name)
{
    return g_str_has_prefix(name, "xmi:") || g_str_has_prefix(name, "xmlns") ||
           strcmp(name, "uuid") == 0 || g_str_has_suffix(name, "Uuid");
}

void draft_note_unused(Draft *draft, const Element *element, const char *subject, const char *why)
{
    /* Only names are printed: a value may be a password. */
    for (guint i = 0; element && i < element->attributes->len; i++) {
        const XmlAttribute *attribute = &g_array_index(element->attributes, XmlAttribute, i);
        if (!attribute->used && !is_bookkeeping(attribute->name))
            DRAFT_NOTE(draft, attribute->place, "attribute %s of %s is not carried over: %s",
                       draft_quote(draft, attribute->name), subject, why);
    }
    for (guint i = 0; element && i < element->children->len; i++) {
        const Element *child = element->children->pdata[i];
        if (!child->used)
            DRAFT_NOTE(draft, child->place, "element %s of %s is not carried over: %s",
                       draft_quote(draft, child->name), subject, why);
    }
}

typedef struct {
    Draft *draft;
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
    const Element *source = g_hash_table_lookup(repair->draft->sources, definition->key);
    report_add(repair->draft->notes, source->place, hint, "%s, so %s%s is not carried over",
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

void draft_finish(Draft *draft)
{
    g_autoptr(GHashTable) flaws = g_hash_table_new(NULL, NULL);
    /* Each round can break what referred to the last round's drops. */
    while (!topology_check(draft->topology, note_flaw, &(Repair){draft, flaws})) {
        GHashTableIter at;
        g_hash_table_iter_init(&at, flaws);
        for (void *definition = NULL, *attribute = NULL;
             g_hash_table_iter_next(&at, &definition, &attribute);) {
            if (attribute)
                json_object_del(((Definition *)definition)->attributes,
                                ((const Attribute *)attribute)->name);
            else
                topology_remove(draft->topology, definition);
        }
        g_hash_table_remove_all(flaws);
    }
    /* On the other kinds, a default that is written out overrides what they would inherit. */
    EACH_VALUE (Definition, definition, draft->topology->definitions)
        if (definition->kind == DEFINITION_QUEUE || definition->kind == DEFINITION_TOPIC_SPACE)
            drop_defaults(definition);
}

char *draft_url(const Draft *draft, const char *bus)
{
    guint position = 0;
    if (bus == NULL || !g_ptr_array_find_with_equal_func(draft->buses, bus, g_str_equal, &position))
        position = 0;
    return g_strdup_printf("amqp://127.0.0.1:%u", FIRST_PORT + position);
}
