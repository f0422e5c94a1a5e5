#include "busmodel/security/sessions.h"
#include "busmodel/bus/bus.h"
#include "busmodel/bus/records.h"
#include "busmodel/security/identity.h"
#include "busmodel/security/users.h"
#include <sodium.h>

/* Both are keyed by the token's digest, and hold {"name", "ends", "password"}. The last is a digest
 * of the user's password hash, and is absent for a local account. A user from another source also
 * has "source" and "groups". */
#define RECORD_SESSION "session"
#define RECORD_LOGIN_LINK "login-link"

enum { TOKEN_BYTES = 24, TOKENS_FOR_ONE_NAME = 32, MINUTE_MS = 60000 };

static char *digest_of(const char *text)
{
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text ? text : "", -1);
}

static const char *text_in(const json_t *record, const char *key)
{
    return json_string_value(json_object_get(record, key));
}

static int64_t end_of(const json_t *record)
{
    return json_integer_value(json_object_get(record, "ends"));
}

/* It borrows from the record. */
static Identity identity_in(const json_t *record)
{
    return (Identity){.user = (char *)text_in(record, "name"),
                      .source =
                          (IdentitySource)json_integer_value(json_object_get(record, "source")),
                      .groups = json_object_get(record, "groups")};
}

static bool is_valid(const Broker *broker, const json_t *record)
{
    const char *name = text_in(record, "name"), *password = text_in(record, "password");
    if (name == NULL || end_of(record) <= broker_now(broker))
        return false;
    g_autofree char *current = digest_of(user_hash(broker, name));
    Identity who = identity_in(record);
    return password == NULL ||
           (g_str_equal(password, current) && identity_is_current(broker, &who));
}

/* Drops what has ended, and the oldest token of `name` if it has too many. */
static void make_room(Broker *broker, const char *kind, const char *name)
{
    GHashTable *records = broker_records(broker, kind);
    g_autoptr(GList) keys = records ? g_hash_table_get_keys(records) : NULL;
    const char *oldest = NULL;
    int held = 0;

    for (GList *key = keys; key; key = key->next) {
        const json_t *record = broker_record(broker, kind, key->data);
        if (!is_valid(broker, record))
            broker_put_record(broker, kind, key->data, NULL);
        else if (g_str_equal(text_in(record, "name"), name) &&
                 (held++ == 0 || end_of(record) < end_of(broker_record(broker, kind, oldest))))
            oldest = key->data;
    }
    if (held >= TOKENS_FOR_ONE_NAME)
        broker_put_record(broker, kind, oldest, NULL);
}

static char *issue(Broker *broker, const char *kind, const Identity *who, const char *password,
                   int64_t minutes)
{
    uint8_t random[TOKEN_BYTES];
    char token[2 * TOKEN_BYTES + 1];
    randombytes_buf(random, sizeof random);
    sodium_bin2hex(token, sizeof token, random, sizeof random);

    g_autofree char *key = digest_of(token);
    json_int_t ends =
        MIN(broker_now(broker) + minutes * MINUTE_MS, who->expires ? who->expires : INT64_MAX);
    make_room(broker, kind, who->user);
    broker_put_record(broker, kind, key,
                      json_pack("{ss sI ss* si sO*}", "name", who->user, "ends", ends, "password",
                                password, "source", (int)who->source, "groups", who->groups));
    return g_strdup(token);
}

char *session_open(Broker *broker, const Identity *who)
{
    g_autofree char *password = digest_of(user_hash(broker, who->user));
    return issue(broker, RECORD_SESSION, who, password, (int64_t)SESSION_HOURS * 60);
}

char *session_offer_link(Broker *broker, const char *account)
{
    g_autofree char *name = g_utf8_make_valid(account, -1);
    return issue(broker, RECORD_LOGIN_LINK, &(Identity){.user = name}, NULL, LOGIN_LINK_MINUTES);
}

char *session_redeem_link(Broker *broker, const char *link)
{
    g_autofree char *key = digest_of(link);
    json_auto_t *record = json_incref(broker_record(broker, RECORD_LOGIN_LINK, key));
    if (!is_valid(broker, record))
        return NULL;
    broker_put_record(broker, RECORD_LOGIN_LINK, key, NULL);
    Identity account = identity_in(record);
    return issue(broker, RECORD_SESSION, &account, NULL, (int64_t)SESSION_HOURS * 60);
}

bool session_find(const Broker *broker, const char *token, Session *session)
{
    g_autofree char *key = digest_of(token);
    const json_t *record = broker_record(broker, RECORD_SESSION, key);
    *session = (Session){identity_in(record), text_in(record, "password") == NULL};
    return is_valid(broker, record);
}

void session_close(Broker *broker, const char *token)
{
    g_autofree char *key = digest_of(token);
    if (broker_record(broker, RECORD_SESSION, key))
        broker_put_record(broker, RECORD_SESSION, key, NULL);
}
