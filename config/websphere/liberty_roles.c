/* Liberty's roles hold permissions; ours are lists on destinations. This turns one into the other.
 */
#include "config/websphere/liberty.h"

static void add_members(Importer *importer, const Element *role, const char *tag, json_t *members)
{
    bool is_group = strcmp(tag, "group") == 0;
    guint at = 0;
    for (const Element *member = NULL; (member = element_next(role, tag, &at));) {
        const char *name = importer_get(importer, member, "name").text;
        if (name)
            importer_add_member(importer, member->position, name, is_group, members);
    }
}

static void grant_listed(XmlSetting actions, Definition *definition, json_t *members)
{
    static const struct {
        const char *action, *role;
    } ROLES[] = {{"SEND", "senders"},
                 {"RECEIVE", "receivers"},
                 {"BROWSE", "browsers"},
                 {"CREATE", "creators"}};
    g_auto(GStrv) words = g_strsplit(actions.text ? actions.text : "", ",", -1);
    for (char **word = words; *word; word++) {
        XmlSetting action = {.text = g_strstrip(*word)};
        for (size_t i = 0; i < G_N_ELEMENTS(ROLES); i++) {
            /* The bus's other lists are the default for every destination, which is too much. */
            bool fits =
                definition->kind != DEFINITION_BUS || strcmp(ROLES[i].role, "creators") == 0;
            if (fits && (setting_is(action, ROLES[i].action) || setting_is(action, "ALL")))
                importer_grant(definition, ROLES[i].role, members);
        }
    }
}

static void grant_actions(Importer *importer, const Element *permission, Definition *definition,
                          json_t *members)
{
    grant_listed(importer_get(importer, permission, "action"), definition, members);
    guint at = 0;
    for (const Element *action = NULL; (action = element_next(permission, "action", &at));)
        grant_listed(importer_expand(importer, "action", action->text->str, action->position),
                     definition, members);
}

static Definition *find_destination(Importer *importer, const Element *permission, const char *bus,
                                    XmlSetting name)
{
    Definition *found =
        name.text ? topology_find(importer->topology, DEFINITION_QUEUE, bus, NULL, name.text)
                  : NULL;
    if (found == NULL && !name.unresolved)
        IMPORTER_NOTE(importer, permission->position,
                      "this permission is not carried over: destination %s is not defined",
                      importer_quote(importer, name.text ? name.text : ""));
    return found;
}

static Definition *find_topic(Importer *importer, const Element *permission, const char *bus)
{
    XmlSetting name = importer_get(importer, permission, "topicSpaceRef");
    if (name.text == NULL && !name.unresolved)
        name.text = DEFAULT_TOPIC_SPACE;
    Definition *space = find_destination(importer, permission, bus, name);
    XmlSetting topic = importer_get(importer, permission, "topicName");
    if (space == NULL || topic.unresolved)
        return NULL;
    if (topic.text == NULL || *topic.text == '\0')
        return space;
    Definition *found =
        topology_find(importer->topology, DEFINITION_TOPIC, bus, space->name, topic.text);
    return found ? found
                 : importer_define(importer, permission, DEFINITION_TOPIC, bus, space->name,
                                   topic.text);
}

static void import_role(Importer *importer, const Element *role, Definition *bus)
{
    json_auto_t *members = json_object();
    add_members(importer, role, "user", members);
    add_members(importer, role, "group", members);
    importer_grant(bus, "connectors", members);
    for (guint i = 0; i < role->children->len; i++) {
        const Element *permission = role->children->pdata[i];
        Definition *definition = NULL;
        if (element_is(permission, "queuePermission")) {
            XmlSetting queue = importer_get(importer, permission, "queueRef");
            definition = find_destination(importer, permission, bus->name, queue);
        } else if (element_is(permission, "topicPermission")) {
            definition = find_topic(importer, permission, bus->name);
        } else if (element_is(permission, "tempDestinationPermission")) {
            definition = bus;
            IMPORTER_NOTE(importer, permission->position,
                          "of this permission only CREATE is carried over, and for any prefix");
        }
        if (definition)
            grant_actions(importer, permission, definition, members);
    }
}

void liberty_import_roles(Importer *importer, const Element *security, Definition *bus)
{
    if (security)
        IMPORTER_NOTE(
            importer, security->position,
            "users and passwords are not carried over; the roles take effect once login is on");
    guint at = 0;
    for (const Element *role = NULL; (role = element_next(security, "role", &at));)
        import_role(importer, role, bus);
}
