/* Liberty's ldapRegistry as login.ldap. */
#include "busmodel/base/host_port.h"
#include "config/settings.h"
#include "config/websphere/liberty.h"

#define BIND_PASSWORD_FILE "ldap-bind.password"
#define PLAIN_GROUPS "(|(member={dn})(uniqueMember={dn}))"

/* For each ldapType: the element with its filters, and how Liberty finds users without one. */
static const struct {
    const char *type, *element, *name, *kind;
} TYPES[] = {
    {"Custom", "customFilters", "uid", "objectclass=ePerson"},
    {"Microsoft Active Directory", "activedFilters", "sAMAccountName", "objectcategory=user"},
    {"IBM Lotus Domino", "domino50Filters", "uid", "objectclass=Person"},
    {"Novell eDirectory", "edirectoryFilters", "cn", "objectclass=Person"},
    {"IBM Tivoli Directory Server", "idsFilters", "uid", "objectclass=ePerson"},
    {"Sun Java System Directory Server", "iplanetFilters", "uid", "objectclass=inetOrgPerson"},
    {"Netscape Directory Server", "netscapeFilters", "uid", "objectclass=inetOrgPerson"},
    {"IBM SecureWay Directory Server", "securewayFilters", "uid", "objectclass=ePerson"},
};

static char *replaced(const char *text, const char *from, const char *to)
{
    GString *result = g_string_new(text);
    g_string_replace(result, from, to, 0);
    return g_string_free(result, false);
}

static void put_text(json_t *ldap, const char *key, char *text)
{
    json_object_set_new(ldap, key, json_string(text));
    g_free(text);
}

static void put_url(Importer *importer, const Element *registry, json_t *ldap)
{
    const char *host = importer_get(importer, registry, "host").text;
    const char *port = importer_get(importer, registry, "port").text;
    bool tls = setting_is(importer_get(importer, registry, "sslEnabled"), "true");
    if (host == NULL)
        return;
    if (!tls && !host_port_is_loopback(&(HostPort){.host = (char *)host}))
        IMPORTER_NOTE(importer, registry->position,
                      "passwords need TLS, so the directory must offer StartTLS; or change its url "
                      "to ldaps://");
    put_text(ldap, "url",
             g_strdup_printf(strchr(host, ':') ? "%s://[%s]%s%s" : "%s://%s%s%s",
                             tls ? "ldaps" : "ldap", host, port ? ":" : "", port ? port : ""));
    if (element_value(registry, "sslRef"))
        IMPORTER_NOTE(importer, registry->position,
                      "sslRef is not carried over: give login.ldap a ca_file, unless the system "
                      "trusts the directory");
}

/* Liberty's group filter finds a group by its name, and ours by a member. */
static char *group_filter_of(Importer *importer, const Element *filters)
{
    const char *by_name = importer_get(importer, filters, "groupFilter").text;
    XmlSetting map = importer_get(importer, filters, "groupMemberIdMap");
    bool by_uid = map.text && strcasestr(map.text, ":memberUid");
    if (map.text && !by_uid && !strcasestr(map.text, ":member") &&
        !strcasestr(map.text, ":uniqueMember"))
        IMPORTER_NOTE(importer, map.position,
                      "groupMemberIdMap is not carried over: check group_filter");
    g_autofree char *any = replaced(by_name ? by_name : "", "%v", "*");
    const char *member = by_uid ? "(memberUid={user})" : PLAIN_GROUPS;
    return *any == '(' ? g_strconcat("(&", any, member, ")", NULL) : g_strdup(member);
}

static void put_filters(Importer *importer, const Element *registry, json_t *ldap)
{
    XmlSetting type = importer_get(importer, registry, "ldapType");
    size_t row = G_N_ELEMENTS(TYPES) - 1;
    while (row > 0 && !setting_is(type, TYPES[row].type))
        row--;
    const Element *filters = element_child(registry, TYPES[row].element);
    const char *user = importer_get(importer, filters, "userFilter").text;
    put_text(ldap, "user_filter",
             user ? replaced(user, "%v", "{user}")
                  : g_strdup_printf("(&(%s={user})(%s))", TYPES[row].name, TYPES[row].kind));
    put_text(ldap, "group_filter", group_filter_of(importer, filters));
    importer_note_unused(importer, filters, "ldapRegistry",
                         "a user is named by the attribute in user_filter, and a group by its cn");
}

static bool is_valid(json_t *login, GError **error)
{
    json_auto_t *file = json_pack("{sO s[{ss}]}", "login", login, "buses", "name", "Any");
    g_autofree char *text = json_dumps(file, 0);
    g_autoptr(Settings) settings = settings_parse("", bytes_of(text), error);
    return settings != NULL;
}

static void import_registry(Importer *importer, const Element *registry)
{
    json_t *ldap = json_object();
    json_auto_t *login = json_pack("{so}", "ldap", ldap);
    const char *base = importer_get(importer, registry, "baseDN").text;
    const char *bind_dn = importer_get(importer, registry, "bindDN").text;
    put_url(importer, registry, ldap);
    json_object_update_new(ldap, json_pack("{ss* ss*}", "user_base", base, "group_base", base));
    put_filters(importer, registry, ldap);
    if (bind_dn && *bind_dn) {
        json_object_update_new(ldap, json_pack("{ss ss}", "bind_dn", bind_dn, "bind_password_file",
                                               BIND_PASSWORD_FILE));
        IMPORTER_NOTE(importer, registry->position,
                      "bindPassword is not carried over: put it, decoded, in " BIND_PASSWORD_FILE
                      " beside the new file");
    }
    static const char *const HARMLESS[] = {"id", "realm", "bindPassword", "ignoreCase"};
    for (size_t i = 0; i < G_N_ELEMENTS(HARMLESS); i++)
        element_value(registry, HARMLESS[i]);
    importer_note_unused(importer, registry, "ldapRegistry", NO_COUNTERPART);

    g_autoptr(GError) error = NULL;
    if (is_valid(login, &error)) {
        importer->login = json_incref(login);
        return;
    }
    const char *cause = strstr(error->message, "error: ") + strlen("error: ");
    IMPORTER_NOTE(importer, registry->position, "ldapRegistry is not carried over: %.*s",
                  (int)strcspn(cause, "\n"), cause);
}

void liberty_import_registry(Importer *importer, const Element *server, Definition *bus)
{
    guint at = 0;
    for (const Element *registry = NULL; (registry = element_next(server, "ldapRegistry", &at));) {
        if (importer->login)
            IMPORTER_NOTE(importer, registry->position,
                          "this ldapRegistry is not carried over: busbridge asks one directory");
        else
            import_registry(importer, registry);
        if (importer->login && json_object_get(bus->attributes, "connectors") == NULL)
            IMPORTER_NOTE(importer, registry->position,
                          "the directory turns login on, and the bus has no roles yet: give it "
                          "connectors, senders and receivers");
    }
}
