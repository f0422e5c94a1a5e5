/* Reads `login:`: declared users, the directory, tokens, and limits for users. */
#include "busmodel/base/host_port.h"
#include "busmodel/security/login_settings.h"
#include "busmodel/security/users.h"
#include "config/reader.h"

/* One map being checked. A value that was wrong stands as JSON null, and is reported already. */
typedef struct {
    Reader *reader;
    const YamlNode *map;
    json_t *values;
} LoginMap;

static const char *text_at(const LoginMap *part, const char *key)
{
    return json_string_value(json_object_get(part->values, key));
}

static bool has(const LoginMap *part, const char *key)
{
    return json_object_get(part->values, key) != NULL;
}

static void refuse(const LoginMap *part, const char *key, const char *hint, const char *why)
{
    report_add(part->reader->errors, reader_position(part->map, key), hint, "%s: %s", key, why);
}

/* Returns whether it is a URL without TLS that is not on loopback. */
static bool check_url(const LoginMap *part, const char *key, UrlKind kind)
{
    g_auto(HostPort) address = {0};
    g_autoptr(GError) error = NULL;
    if (text_at(part, key) && !host_port_parse_as(kind, text_at(part, key), &address, &error))
        refuse(part, key, NULL, error->message);
    return address.host && !host_port_is_private(&address);
}

static void check_filter(const LoginMap *part, const char *key, const char *pattern,
                         const char *why)
{
    const char *filter = text_at(part, key);
    int depth = 0;
    for (const char *at = filter; at && *at && depth >= 0; at++)
        depth += (*at == '(') - (*at == ')');
    if (filter && (*filter != '(' || depth != 0))
        refuse(part, key, NULL, "expected an LDAP filter in balanced parentheses");
    else if (filter && !g_regex_match_simple(pattern, filter, 0, 0))
        refuse(part, key, NULL, why);
}

static void check_ldap(const LoginMap *part)
{
    check_url(part, "url", URL_LDAP); /* Off loopback, ldap:// uses StartTLS. */
    check_filter(part, "user_filter", LDAP_NAME_PATTERN, "it must hold (ATTRIBUTE={user})");
    check_filter(part, "group_filter", "\\{(dn|user)\\}", "it must hold {dn} or {user}");
    if (has(part, "bind_dn") != has(part, "bind_password_file"))
        refuse(part, "bind_dn", NULL, "it and bind_password_file go together");
}

static void check_tokens(const LoginMap *part)
{
    if (check_url(part, "jwks_url", URL_HTTP))
        refuse(part, "jwks_url", "use https://", "a server that is not on loopback needs TLS");
    if (has(part, "jwks_file") == has(part, "jwks_url"))
        refuse(part, "jwks_file", NULL, "give either it or jwks_url");
}

static void check_user(const LoginMap *part, GHashTable *names)
{
    const char *name = text_at(part, "name");
    g_autoptr(GError) error = NULL;
    if (name && !user_check_name(name, &error))
        refuse(part, "name", NULL, error->message);
    else if (name && !g_hash_table_add(names, g_strdup(name)))
        refuse(part, "name", NULL, "this user is declared twice");
}

static json_t *read_map(Reader *reader, const YamlNode *map, const LoginPart *layout,
                        GHashTable *names)
{
    if (!reader_expect_map(reader, map, layout->what, layout->keys[0].name))
        return NULL;
    LoginMap part = {reader, map,
                     reader_map(reader, map, &(Shape){layout->what, {layout->keys}, 0, {NULL}})};
    for (const Attribute *key = layout->keys; key->name; key++) {
        if (key->required &&
            (!has(&part, key->name) || g_strcmp0(text_at(&part, key->name), "") == 0))
            report_add(reader->errors, map->position, NULL, "%s needs the key '%s'", layout->what,
                       key->name);
        else if (key->fallback && !has(&part, key->name))
            json_object_set_new(part.values, key->name, attribute_parse(key, key->fallback, NULL));
    }
    if (strcmp(layout->key, "ldap") == 0)
        check_ldap(&part);
    else if (strcmp(layout->key, "tokens") == 0)
        check_tokens(&part);
    else if (strcmp(layout->key, "users") == 0)
        check_user(&part, names);
    return part.values;
}

json_t *reader_login(Reader *reader, const YamlNode *login)
{
    Shape shape = {.what = "login"};
    g_autoptr(GHashTable) names = name_table_new(g_free, NULL);
    if (login == NULL || !reader_expect_map(reader, login, shape.what, "users"))
        return json_object();
    for (size_t i = 0; LOGIN_PARTS[i].key; i++)
        shape.others[i] = LOGIN_PARTS[i].key;
    json_t *values = reader_map(reader, login, &shape);

    for (const LoginPart *layout = LOGIN_PARTS; layout->key; layout++) {
        const YamlNode *member = node_member(login, layout->key);
        if (member && !layout->list) {
            json_object_set_new(values, layout->key, read_map(reader, member, layout, names));
        } else if (member && reader_expect_list(reader, member)) {
            json_t *entries = json_array();
            for (const YamlNode *entry = member->first; entry; entry = entry->next)
                json_array_append_new(entries, read_map(reader, entry, layout, names));
            json_object_set_new(values, layout->key, entries);
        }
    }
    return values;
}
