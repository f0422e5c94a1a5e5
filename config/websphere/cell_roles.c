/* A bus's sib-authorisations.xml. There a destination's roles add to the bus's defaults; here the
 * nearest list replaces the others, so the defaults are written into each list. */
#include "config/websphere/cell.h"

typedef struct {
    Importer *importer;
    const Element *space, *defaults;
    Definition *bus;
    GHashTable *principals; /* The Element of each user and group, by its xmi:id. */
} Roles;

static const struct {
    const char *theirs, *ours;
} ROLES[] = {{"sender", "senders"}, {"receiver", "receivers"}, {"browser", "browsers"}};

static void add_principal(Roles *roles, const Element *principal, json_t *members)
{
    const char *name = element_value(principal, "identifier");
    bool is_group = element_is(principal, "group");
    XmlSetting special = {.text = is_group ? name : NULL};
    if (setting_is(special, "AllAuthenticated") || setting_is(special, "Everyone"))
        json_object_set_new(members, "everyone", json_true());
    else if (!setting_is(special, "Server"))
        importer_add_member(roles->importer, principal->position, name ? name : "", is_group,
                            members);
}

static void add_by_id(Roles *roles, const Element *role, const char *id, json_t *members)
{
    const Element *principal = g_hash_table_lookup(roles->principals, id);
    if (principal)
        add_principal(roles, principal, members);
    else if (*id)
        IMPORTER_NOTE(roles->importer, role->position,
                      "member %s is not carried over: the file does not define it",
                      importer_quote(roles->importer, id));
}

/* A role names its members by XMI ids in an attribute, or has them as children. */
static void add_members(Roles *roles, const Element *holder, const char *tag, json_t *members)
{
    static const char *const KINDS[] = {"user", "group"};
    const Element *role = element_child(holder, tag);
    for (size_t i = 0; role && i < G_N_ELEMENTS(KINDS); i++) {
        const char *list = element_value(role, KINDS[i]);
        g_auto(GStrv) ids = g_strsplit(list ? list : "", " ", -1);
        for (char **id = ids; *id; id++)
            add_by_id(roles, role, *id, members);
        guint at = 0;
        for (const Element *child = NULL; (child = element_next(role, KINDS[i], &at));) {
            const char *href = element_value(child, "href");
            if (href && strchr(href, '#'))
                add_by_id(roles, child, strchr(href, '#') + 1, members);
            else
                add_principal(roles, child, members);
        }
    }
}

static bool is_off(Roles *roles, const Element *element, const char *flag)
{
    return setting_is(importer_get(roles->importer, element, flag), "false");
}

static json_t *members_of(Roles *roles, const Element *holder, const char *tag, bool with_defaults)
{
    json_t *members = json_object();
    if (with_defaults)
        add_members(roles, roles->defaults, tag, members);
    add_members(roles, holder, tag, members);
    return members;
}

static void grant(Roles *roles, const Element *holder, const char *tag, Definition *definition,
                  const char *role)
{
    json_auto_t *members = members_of(roles, holder, tag, false);
    importer_grant(definition, role, members);
}

static Definition *find(Roles *roles, const Element *entry, DefinitionKind kind, const char *scope,
                        const char *name)
{
    Importer *importer = roles->importer;
    /* The engines' exception destinations have become the bus's one. */
    if (name && g_str_has_prefix(name, SYSTEM_EXCEPTION_DESTINATION "."))
        name = SYSTEM_EXCEPTION_DESTINATION;
    Definition *found =
        name ? topology_find(importer->topology, kind, roles->bus->name, scope, name) : NULL;
    if (found && found->origin == ORIGIN_SYSTEM)
        found = importer_define(importer, entry, found->kind, roles->bus->name, NULL, name);
    if (found == NULL)
        IMPORTER_NOTE(importer, entry->position,
                      "the roles of %s %s are not carried over: it is not defined",
                      definition_kind_words(kind), importer_quote(importer, name ? name : ""));
    return found;
}

static void note_rest(Roles *roles, const Element *entry)
{
    importer_note_unused(roles->importer, entry, "a destination's roles", NO_COUNTERPART);
}

static void import_queue_or_alias(Roles *roles, const Element *entry)
{
    bool is_alias = element_is(entry, "alias");
    Definition *found = find(roles, entry, is_alias ? DEFINITION_ALIAS : DEFINITION_QUEUE, NULL,
                             element_value(entry, "identifier"));
    if (found == NULL || (is_alias && !is_off(roles, importer_source(roles->importer, found),
                                              "delegateAuthorizationCheckToTarget")))
        return;
    bool inherits = !is_off(roles, entry, "inheritDefaults");
    for (size_t i = 0; i < G_N_ELEMENTS(ROLES); i++) {
        json_auto_t *members = members_of(roles, entry, ROLES[i].theirs, inherits);
        importer_grant(found, ROLES[i].ours, members);
    }
    element_value(entry, "busName");
    note_rest(roles, entry);
}

/* On the bus, a topic's role counts only for those who hold the topic space's too. Who is in a
 * group is not known here, so only the same names are kept. */
static void grant_within(Roles *roles, FilePosition position, Definition *definition,
                         const char *role, json_t *members, json_t *allowed)
{
    json_auto_t *kept = json_object();
    if (json_object_get(members, "everyone"))
        json_object_update(kept, allowed);
    for (void *at = json_object_iter(members); at; at = json_object_iter_next(members, at)) {
        const char *name = json_object_iter_key(at);
        if (json_object_get(allowed, name) || json_object_get(allowed, "everyone"))
            json_object_set_new(kept, name, json_true());
        else if (strcmp(name, "everyone") != 0)
            IMPORTER_NOTE(roles->importer, position,
                          "%s is left out of these %s: the topic space's own role does not name it",
                          importer_quote(roles->importer, name), role);
    }
    importer_grant(definition, role, kept);
}

static void import_topic(Roles *roles, const Element *topic, const Definition *space,
                         json_t *const allowed[2])
{
    Definition *subtree = importer_define(roles->importer, topic, DEFINITION_TOPIC, space->bus,
                                          space->name, element_value(topic, "identifier"));
    if (subtree == NULL)
        return;
    for (size_t i = 0; i < 2; i++) {
        json_auto_t *members = members_of(roles, topic, ROLES[i].theirs, false);
        grant_within(roles, topic->position, subtree, ROLES[i].ours, members, allowed[i]);
    }
    bool no_senders = is_off(roles, topic, "inheritSender"),
         no_receivers = is_off(roles, topic, "inheritReceiver");
    if (no_senders || no_receivers)
        importer_set_text(roles->importer, subtree, "inherit", "false");
    if (no_senders != no_receivers)
        IMPORTER_NOTE(roles->importer, topic->position,
                      "topic %s inherits neither role here, so add the %s of the levels above",
                      importer_quote(roles->importer, subtree->name),
                      no_senders ? "receivers" : "senders");
    note_rest(roles, topic);
}

static void import_topic_space(Roles *roles, const Element *entry)
{
    Definition *space =
        find(roles, entry, DEFINITION_TOPIC_SPACE, NULL, element_value(entry, "identifier"));
    if (space == NULL)
        return;
    bool inherits = !is_off(roles, entry, "inheritDefaults");
    bool by_topic =
        !is_off(roles, importer_source(roles->importer, space), "topicAccessCheckRequired");
    const Element *base = element_child(entry, "topicSpaceBase");
    const Element *root = by_topic ? element_child(entry, "topicSpaceRoot") : base;
    json_t *allowed[2];
    for (size_t i = 0; i < 2; i++) {
        allowed[i] = members_of(roles, base, ROLES[i].theirs, inherits);
        json_auto_t *members = members_of(roles, root, ROLES[i].theirs, inherits);
        grant_within(roles, entry->position, space, ROLES[i].ours, members, allowed[i]);
    }
    guint at = 0;
    for (const Element *topic = NULL; by_topic && (topic = element_next(entry, "topic", &at));)
        import_topic(roles, topic, space, allowed);
    json_decref(allowed[0]);
    json_decref(allowed[1]);
    note_rest(roles, base);
    if (by_topic)
        note_rest(roles, root);
}

static void import_foreign(Roles *roles, const Element *entry)
{
    const char *bus = element_value(entry, "busName");
    Definition *found = element_is(entry, "foreignBus")
                            ? find(roles, entry, DEFINITION_FOREIGN_BUS, NULL, bus)
                            : find(roles, entry, DEFINITION_FOREIGN_DESTINATION, bus,
                                   element_value(entry, "destinationName"));
    if (found == NULL)
        return;
    grant(roles, entry, "sender", found, "senders");
    note_rest(roles, entry);
}

static void import_defaults(Roles *roles)
{
    grant(roles, roles->space, "busConnect", roles->bus, "connectors");
    grant(roles, roles->defaults, "creator", roles->bus, "creators");
    for (size_t i = 0; i < G_N_ELEMENTS(ROLES); i++)
        grant(roles, roles->defaults, ROLES[i].theirs, roles->bus, ROLES[i].ours);
    note_rest(roles, roles->defaults);
    /* The defaults open no foreign bus. */
    EACH_VALUE (Definition, foreign, roles->importer->topology->definitions)
        if (foreign->kind == DEFINITION_FOREIGN_BUS && strcmp(foreign->bus, roles->bus->name) == 0)
            grant(roles, NULL, "sender", foreign, "senders");
}

void cell_import_roles(Importer *importer, const Element *space, Definition *bus)
{
    g_autoptr(GHashTable) principals = name_table_new(NULL, NULL);
    Roles roles = {importer, space, element_child(space, "default"), bus, principals};
    if (is_off(&roles, importer_source(importer, bus), "secure")) {
        IMPORTER_NOTE(importer, space->position,
                      "these roles are not carried over: the bus is not secure, and ignores them");
        return;
    }
    IMPORTER_NOTE(importer, space->position,
                  "users, and the group Server, are not carried over; the roles take effect once "
                  "login is on");
    for (guint i = 0; i < space->children->len; i++) {
        const Element *entry = space->children->pdata[i];
        const char *id = element_value(entry, "xmi:id");
        if (id && (element_is(entry, "user") || element_is(entry, "group")))
            g_hash_table_insert(principals, (void *)id, (void *)entry);
    }
    import_defaults(&roles);
    for (guint i = 0; i < space->children->len; i++) {
        const Element *entry = space->children->pdata[i];
        if (element_is(entry, "queue") || element_is(entry, "alias"))
            import_queue_or_alias(&roles, entry);
        else if (element_is(entry, "topicSpace"))
            import_topic_space(&roles, entry);
        else if (element_is(entry, "foreignBus") || element_is(entry, "foreignDestination"))
            import_foreign(&roles, entry);
    }
}
