#include "bridge/login/directory.h"
#include "bridge/base/secret.h"
#include "bridge/login/ldap_session.h"
#include "bridge/net/connect.h"
#include "bridge/net/tls_layer.h"
#include "busmodel/security/identity.h"
#include "busmodel/security/login_settings.h"
#include "busmodel/security/users.h"

enum { GROUPS_MAX = 10000 };

/* Groups are read as the bind user if there is one, and otherwise as the user. */
typedef enum {
    START_TLS,
    BIND_FOR_USER,
    FIND_USER,
    CHECK_PASSWORD,
    BIND_FOR_GROUPS,
    FIND_GROUPS,
    DONE
} DirectoryStep;

struct DirectoryLogin {
    DirectoryDone *done;
    void *context;
    json_t *settings;
    Secret *password, *bind_password;
    char *name_attribute, *dn;
    Identity who; /* Its name is as typed until the user is found. */

    HostPort address;
    Connecting *connecting;
    LdapSession session;
    DirectoryStep step;
    int request; /* The id of the one that awaits its answer. */
};

static const char *setting(const DirectoryLogin *login, const char *key)
{
    return json_string_value(json_object_get(login->settings, key));
}

void directory_login_cancel(DirectoryLogin *login)
{
    connect_free(login->connecting);
    ldap_session_clear(&login->session);
    host_port_clear(&login->address);
    json_decref(login->settings);
    secret_free(login->password);
    secret_free(login->bind_password);
    g_free(login->name_attribute);
    g_free(login->dn);
    identity_clear(&login->who);
    g_free(login);
}

static void finish(DirectoryLogin *login, const GError *error)
{
    login->done(login->context, error ? NULL : &login->who, error);
    directory_login_cancel(login);
}

static bool unavailable(GError **error, const char *what, const char *why)
{
    return bus_fail(error, BUS_ERROR_INVALID, "the directory cannot be used: %s%s", what, why);
}

static void on_failed(void *login, const char *why)
{
    g_autoptr(GError) error = NULL;

    bus_fail(&error, BUS_ERROR_SYSTEM, "the directory cannot be reached: %s", why);
    finish(login, error);
}

static gboolean put_escaped(const GMatchInfo *match, GString *filter, gpointer context)
{
    const DirectoryLogin *login = context;
    g_autofree char *word = g_match_info_fetch(match, 1);
    char *text = strcmp(word, "dn") == 0 ? login->dn : login->who.user;
    struct berval escaped = {0};

    if (text && ldap_bv2escaped_filter_value(&(struct berval){strlen(text), text}, &escaped) == 0 &&
        escaped.bv_val)
        g_string_append(filter, escaped.bv_val);
    ber_memfree(escaped.bv_val);
    return false;
}

static int search(DirectoryLogin *login, const char *base, const char *filter, char *attribute,
                  int most)
{
    g_autoptr(GRegex) marks = g_regex_new("\\{(user|dn)\\}", 0, 0, NULL);
    g_autofree char *filled =
        g_regex_replace_eval(marks, setting(login, filter), -1, 0, 0, put_escaped, login, NULL);

    return ldap_search_ext(login->session.ldap, setting(login, base), LDAP_SCOPE_SUBTREE, filled,
                           (char *[]){attribute, NULL}, false, NULL, NULL, NULL, most,
                           &login->request);
}

static int bind_as(DirectoryLogin *login, const char *dn, char *password)
{
    return ldap_sasl_bind(login->session.ldap, dn, LDAP_SASL_SIMPLE,
                          &(struct berval){strlen(password), password}, NULL, NULL,
                          &login->request);
}

static bool is_needed(const DirectoryLogin *login, DirectoryStep step)
{
    if (step == START_TLS)
        return !host_port_is_private(&login->address);
    if ((step == BIND_FOR_USER || step == BIND_FOR_GROUPS) && login->bind_password == NULL)
        return false;
    return (step != BIND_FOR_GROUPS && step != FIND_GROUPS) || setting(login, "group_base");
}

/* Goes on to the first step from `step` on that is needed, and makes its request. */
static bool ask(DirectoryLogin *login, DirectoryStep step, GError **error)
{
    int code = LDAP_SUCCESS;

    while (!is_needed(login, step))
        step++;
    login->step = step;
    if (step == START_TLS)
        code = ldap_extended_operation(login->session.ldap, LDAP_EXOP_START_TLS, NULL, NULL, NULL,
                                       &login->request);
    else if (step == FIND_USER)
        code = search(login, "user_base", "user_filter", login->name_attribute, 2);
    else if (step == CHECK_PASSWORD)
        code = bind_as(login, login->dn, login->password);
    else if (step == FIND_GROUPS)
        code = search(login, "group_base", "group_filter", "cn", GROUPS_MAX);
    else if (step != DONE)
        code = bind_as(login, setting(login, "bind_dn"), login->bind_password);
    return code == LDAP_SUCCESS || unavailable(error, "", ldap_err2string(code));
}

/* Appends those of the attribute's values that can serve as names. */
static void add_names(LDAP *ldap, LDAPMessage *entry, const char *attribute, json_t *names)
{
    struct berval **values = ldap_get_values_len(ldap, entry, attribute);

    for (struct berval **value = values; value && *value; value++) {
        g_autofree char *name = g_strndup((*value)->bv_val, (*value)->bv_len);
        if (name && strlen(name) == (*value)->bv_len && user_name_is_printable(name))
            json_array_append_new(names, json_string(name));
    }
    ldap_value_free_len(values);
}

/* A directory ignores case and spaces, and roles and limits do not, so the user gets the entry's
 * own spelling. */
static bool take_user(DirectoryLogin *login, LDAPMessage *answer, GError **error)
{
    LDAP *ldap = login->session.ldap;
    int count = ldap_count_entries(ldap, answer);
    if (count != 1)
        return bus_fail(error, BUS_ERROR_UNAUTHORIZED,
                        count ? "several entries of the directory match the user" : "no such user");
    LDAPMessage *entry = ldap_first_entry(ldap, answer);
    json_auto_t *names = json_array();
    add_names(ldap, entry, login->name_attribute, names);
    char *dn = ldap_get_dn(ldap, entry);
    login->dn = dn && *dn ? g_strdup(dn) : NULL;
    ldap_memfree(dn);
    if (login->dn == NULL || json_array_size(names) == 0)
        return unavailable(error, "it does not show the user's ", login->name_attribute);

    const char *chosen = json_string_value(json_array_get(names, 0));
    for (size_t i = 0; i < json_array_size(names); i++)
        if (g_ascii_strcasecmp(json_string_value(json_array_get(names, i)), login->who.user) == 0)
            chosen = json_string_value(json_array_get(names, i));
    g_free(login->who.user);
    login->who.user = g_strdup(chosen);
    return true;
}

/* libldap reads no further than an answer's end, so whatever follows it goes to TLS. */
static bool start_tls(DirectoryLogin *login, GError **error)
{
    SSL *tls = tls_client_session(&(TlsSettings){.ca_file = (char *)setting(login, "ca_file")},
                                  login->address.host, error);
    if (tls)
        stream_push_tls(login->session.stream, tls);
    return tls != NULL;
}

static bool is_refusal(int code)
{
    return code == LDAP_INVALID_CREDENTIALS || code == LDAP_INAPPROPRIATE_AUTH ||
           code == LDAP_CONSTRAINT_VIOLATION || code == LDAP_UNWILLING_TO_PERFORM;
}

static bool take_answer(DirectoryLogin *login, LDAPMessage *answer, GError **error)
{
    static const char *const DOING[] = {[START_TLS] =
                                            "it refuses StartTLS, and passwords need TLS: ",
                                        [BIND_FOR_USER] = "binding as bind_dn: ",
                                        [FIND_USER] = "searching user_base: ",
                                        [CHECK_PASSWORD] = "binding as the user: ",
                                        [BIND_FOR_GROUPS] = "binding as bind_dn: ",
                                        [FIND_GROUPS] = "searching group_base: "};
    LDAP *ldap = login->session.ldap;
    int code = LDAP_DECODING_ERROR;

    ldap_parse_result(ldap, answer, &code, NULL, NULL, NULL, NULL, false);
    if (login->step == FIND_USER && (code == LDAP_SUCCESS || ldap_count_entries(ldap, answer) > 1))
        return take_user(login, answer, error);
    if (login->step == CHECK_PASSWORD && is_refusal(code))
        return bus_fail(error, BUS_ERROR_UNAUTHORIZED, "the directory refused user '%s': %s",
                        login->who.user, ldap_err2string(code));
    if (code != LDAP_SUCCESS)
        return unavailable(error, DOING[login->step], ldap_err2string(code));
    if (login->step == START_TLS)
        return start_tls(login, error);
    if (login->step == FIND_GROUPS)
        for (LDAPMessage *entry = ldap_first_entry(ldap, answer); entry;
             entry = ldap_next_entry(ldap, entry))
            add_names(ldap, entry, "cn", login->who.groups);
    return true;
}

static void advance(void *context, bool readable, bool writable)
{
    DirectoryLogin *login = context;
    g_autoptr(GError) error = NULL;

    while (error == NULL && login->step != DONE) {
        LDAPMessage *answer;
        const char *failure = ldap_session_poll(&login->session, login->request, &answer);
        if (failure)
            unavailable(&error, "", failure);
        else if (answer == NULL)
            return;
        else if (take_answer(login, answer, &error))
            ask(login, login->step + 1, &error);
        ldap_msgfree(answer);
    }
    finish(login, error);
}

static void on_connected(void *context, Stream *stream)
{
    DirectoryLogin *login = context;
    g_autoptr(GError) error = NULL;

    ldap_session_open(&login->session, stream);
    stream_set_callback(stream, advance, login);
    if (ask(login, START_TLS, &error))
        advance(login, false, true);
    else
        finish(login, error);
}

DirectoryLogin *directory_login_start(struct event_base *base, json_t *settings, const char *user,
                                      const char *password, DirectoryDone *done, void *context)
{
    static const ConnectCalls CALLS = {on_connected, on_failed};
    DirectoryLogin *login = g_new(DirectoryLogin, 1);
    GError *refusal = NULL;

    g_assert(*password != '\0');
    *login = (DirectoryLogin){
        .done = done,
        .context = context,
        .settings = json_incref(settings),
        .password = g_strdup(password),
        .who = {.user = g_strdup(user), .source = IDENTITY_LDAP, .groups = json_array()}};
    g_auto(GStrv) around =
        g_regex_split_simple(LDAP_NAME_PATTERN, setting(login, "user_filter"), 0, 0);
    login->name_attribute = g_strdup(around[1]);
    if (setting(login, "bind_password_file"))
        login->bind_password = secret_read(setting(login, "bind_password_file"), &refusal);
    host_port_parse_as(URL_LDAP, setting(login, "url"), &login->address, NULL);
    ConnectRequest request = {
        .address = &login->address,
        .tls.ca_file = (char *)setting(login, "ca_file"),
        .timeout_seconds = (int)json_integer_value(json_object_get(settings, "timeout_seconds"))};
    login->connecting = connect_start(base, &request, refusal, &CALLS, login);
    return login;
}
