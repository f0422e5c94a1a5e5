/* A quick answer tells a guesser as much as a slow one, so the throttle on (host, user) comes
 * before the remembered passwords and is charged as a guess arrives. The throttle on a host alone
 * bounds the work that one host can cause, and does not stop remembered passwords. What is
 * remembered decides for a local user; the directory is asked every time. */
#include "bridge/login/passwords.h"
#include "bridge/login/directory.h"
#include "bridge/login/ldap_session.h"
#include "bridge/login/throttle.h"
#include "bridge/net/worker.h"
#include "busmodel/security/users.h"
#include <errno.h>
#include <sodium.h>

enum {
    USER_BURST = 10,
    USER_INTERVAL = 6 * G_USEC_PER_SEC,
    HOST_BURST = 30,
    HOST_INTERVAL = G_USEC_PER_SEC,
    WRONG_REMEMBERED = 1024,
    RIGHT_REMEMBERED = 65536,
    DIRECTORY_CONNECTIONS = 16,
    QUEUED_MAX = 4096,
};

#define TOO_MANY "too many failed logins from this host"

/* The checks of one kind, oldest first. */
typedef struct {
    GQueue queued, running;
} CheckQueue;

/* One password to check, for all who gave it from one host. */
typedef struct {
    Passwords *passwords;
    CheckQueue *queue;
    char *key; /* In `checks` and `wrong`. */
    char *host, *user, *pair, *digest;
    Secret *password;
    bool charged; /* To the throttle on `pair`. */
    Worker *hashing;
    DirectoryLogin *asking;
    uint64_t answers_before; /* The directory's count when it was asked. */
    GQueue waiting;          /* Logins. */
    GList node;
} PasswordCheck;

struct Passwords {
    struct event_base *base;
    const Broker *broker;
    uint8_t key[crypto_generichash_KEYBYTES];
    Throttle *pairs, *hosts;
    GHashTable *right;  /* By user: the digest of the last password that matched. */
    GHashTable *wrong;  /* Keys of checks that failed, so a stale password locks nobody out. */
    GHashTable *checks; /* Those queued or running, by key. */
    CheckQueue local, remote;

    json_t *directory;
    uint64_t answers;  /* How many checks it has answered. */
    Worker *preparing; /* libldap is off limits until it ends. */
};

/* A keyed digest that stands for a password in memory. It covers the stored hash, so it lapses when
 * the user is changed or deleted. */
static char *digest_of(const Passwords *passwords, const char *user, const char *password)
{
    const char *hash = user_hash(passwords->broker, user);
    const char *parts[] = {user, hash ? hash : "", password};
    crypto_generichash_state state;
    uint8_t digest[crypto_generichash_BYTES];

    crypto_generichash_init(&state, passwords->key, sizeof passwords->key, sizeof digest);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        crypto_generichash_update(&state, (const uint8_t *)parts[i], strlen(parts[i]) + 1);
    crypto_generichash_final(&state, digest, sizeof digest);
    return g_base64_encode(digest, sizeof digest);
}

/* An unknown name is left out of the log, as it may be a password in the wrong field. */
static char *local_refusal(const Passwords *passwords, const char *user)
{
    return user_exists(passwords->broker, user)
               ? g_strdup_printf("wrong password for user '%s'", user)
               : g_strdup("no such user");
}

static bool is_remembered(const Passwords *passwords, const char *user, const char *digest)
{
    return g_strcmp0(g_hash_table_lookup(passwords->right, user), digest) == 0;
}

static void remember(GHashTable *table, guint most, const char *key, const char *value)
{
    if (g_hash_table_size(table) >= most)
        g_hash_table_remove_all(table);
    g_hash_table_insert(table, g_strdup(key), g_strdup(value));
}

/* `check` is in no queue. */
static void check_end(PasswordCheck *check, LoginResult result, const Identity *who,
                      const char *why)
{
    while (check->waiting.head)
        login_answer(check->waiting.head->data, result, who, why);
    g_clear_pointer(&check->hashing, worker_cancel);
    g_clear_pointer(&check->asking, directory_login_cancel);
    g_hash_table_remove(check->passwords->checks, check->key);
    secret_free(check->password);
    char *texts[] = {check->key, check->host, check->user, check->pair, check->digest};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_free(check);
}

static void run_queued(Passwords *passwords, CheckQueue *queue);

/* Ends a check that was running. */
static void conclude(PasswordCheck *check, LoginResult result, const Identity *who, const char *why)
{
    Passwords *passwords = check->passwords;
    CheckQueue *queue = check->queue;

    if (result != LOGIN_REFUSED && check->charged)
        throttle_refund(passwords->pairs, check->pair);
    if (result == LOGIN_ACCEPTED) {
        remember(passwords->right, RIGHT_REMEMBERED, check->user, check->digest);
        g_hash_table_remove(passwords->wrong, check->key);
    } else if (result == LOGIN_REFUSED && check->charged) {
        throttle_charge(passwords->hosts, check->host, g_get_monotonic_time());
        remember(passwords->wrong, WRONG_REMEMBERED, check->key, NULL);
    }
    g_queue_unlink(&queue->running, &check->node);
    check_end(check, result, who, why);
    run_queued(passwords, queue);
}

typedef struct {
    char *hash;
    Secret *password;
    bool matches;
} Hashing;

static void hash_password(void *data)
{
    Hashing *hashing = data;

    hashing->matches = password_matches(hashing->hash, hashing->password);
}

static void hashing_free(void *data)
{
    Hashing *hashing = data;

    g_free(hashing->hash);
    secret_free(hashing->password);
    g_free(hashing);
}

static void on_hashed(void *context, void *data)
{
    PasswordCheck *check = context;
    const Hashing *hashing = data;
    bool right = hashing->matches &&
                 g_strcmp0(hashing->hash, user_hash(check->passwords->broker, check->user)) == 0;
    g_autofree char *why = local_refusal(check->passwords, check->user);

    check->hashing = NULL;
    conclude(check, right ? LOGIN_ACCEPTED : LOGIN_REFUSED, &(Identity){.user = check->user}, why);
}

/* Behind a directory that answers nobody, each would wait for the time-outs of all before it. */
static void fail_queued(Passwords *passwords, const char *why)
{
    while (passwords->remote.queued.head) {
        PasswordCheck *check = g_queue_pop_head_link(&passwords->remote.queued)->data;
        if (check->charged)
            throttle_refund(passwords->pairs, check->pair);
        check_end(check, LOGIN_UNAVAILABLE, NULL, why);
    }
}

static void on_asked(void *context, const Identity *who, const GError *error)
{
    PasswordCheck *check = context;
    Passwords *passwords = check->passwords;

    check->asking = NULL;
    if (who || error->code != BUS_ERROR_SYSTEM)
        passwords->answers++;
    else if (passwords->answers == check->answers_before)
        fail_queued(passwords, error->message);
    if (who)
        conclude(check, LOGIN_ACCEPTED, who, NULL);
    else
        conclude(check, error->code == BUS_ERROR_UNAUTHORIZED ? LOGIN_REFUSED : LOGIN_UNAVAILABLE,
                 NULL, error->message);
}

static bool start(Passwords *passwords, PasswordCheck *check)
{
    static const WorkerCalls CALLS = {hash_password, on_hashed, hashing_free};

    if (check->queue == &passwords->remote && passwords->directory) {
        check->answers_before = passwords->answers;
        check->asking = directory_login_start(passwords->base, passwords->directory, check->user,
                                              check->password, on_asked, check);
        return true;
    }
    Hashing hashing = {g_strdup(user_hash(passwords->broker, check->user)),
                       g_strdup(check->password), false};
    check->hashing =
        worker_start(passwords->base, &CALLS, g_memdup2(&hashing, sizeof hashing), check);
    return check->hashing != NULL;
}

static void run_queued(Passwords *passwords, CheckQueue *queue)
{
    guint most = queue == &passwords->local ? 1 : passwords->preparing ? 0 : DIRECTORY_CONNECTIONS;

    while (queue->running.length < most && queue->queued.head) {
        PasswordCheck *check = g_queue_pop_head_link(&queue->queued)->data;
        if (check->waiting.length == 0 ||
            (!is_remembered(passwords, check->user, check->digest) &&
             !throttle_allows(passwords->hosts, check->host, g_get_monotonic_time())))
            check_end(check, LOGIN_THROTTLED, NULL, TOO_MANY);
        else if (start(passwords, check))
            g_queue_push_tail_link(&queue->running, &check->node);
        else
            check_end(check, LOGIN_UNAVAILABLE, NULL, g_strerror(errno));
    }
}

Passwords *passwords_new(struct event_base *base, const Broker *broker)
{
    Passwords *passwords = g_new(Passwords, 1);

    *passwords = (Passwords){
        .base = base,
        .broker = broker,
        .pairs = throttle_new(USER_BURST, USER_INTERVAL),
        .hosts = throttle_new(HOST_BURST, HOST_INTERVAL),
        .right = name_table_new(g_free, g_free),
        .wrong = name_table_new(g_free, NULL),
        .checks = name_table_new(NULL, NULL),
    };
    if (sodium_init() < 0)
        g_error("cannot set up password checks");
    randombytes_buf(passwords->key, sizeof passwords->key);
    return passwords;
}

void passwords_free(Passwords *passwords)
{
    g_autoptr(GList) checks = g_hash_table_get_values(passwords->checks);

    for (GList *node = checks; node; node = node->next)
        check_end(node->data, LOGIN_UNAVAILABLE, NULL, NULL);
    g_clear_pointer(&passwords->preparing, worker_cancel);
    json_decref(passwords->directory);
    throttle_free(passwords->pairs);
    throttle_free(passwords->hosts);
    g_hash_table_unref(passwords->right);
    g_hash_table_unref(passwords->wrong);
    g_hash_table_unref(passwords->checks);
    g_free(passwords);
}

static void prepare(void *unused)
{
    ldap_session_prepare();
}

static void on_prepared(void *context, void *unused)
{
    Passwords *passwords = context;

    passwords->preparing = NULL;
    run_queued(passwords, &passwords->remote);
}

void passwords_set_directory(Passwords *passwords, json_t *settings)
{
    static const WorkerCalls CALLS = {prepare, on_prepared, g_free};

    if (settings && !passwords->directory && !passwords->preparing)
        passwords->preparing = worker_start(passwords->base, &CALLS, NULL, passwords);
    /* What a directory refused may be right for a local user, and the reverse. */
    g_hash_table_remove_all(passwords->wrong);
    json_decref(passwords->directory);
    passwords->directory = json_incref(settings);
}

/* A directory takes names in any case and with any spaces, so those count as one. */
static char *pair_of(const char *host, const char *user)
{
    g_autofree char *valid = g_utf8_make_valid(user, -1);
    g_autofree char *normal = g_utf8_normalize(valid, -1, G_NORMALIZE_NFKC);
    g_autofree char *folded = g_utf8_casefold(normal, -1);
    GString *name = g_string_new(folded);

    g_string_replace(name, " ", "", 0);
    return g_string_free(g_string_prepend(g_string_prepend_c(name, ' '), host), false);
}

/* The file is read each time, so replacing it changes the password. Its digest then stands as the
 * remembered one, and any other password fails against a hash that is absent. */
static bool load_declared(Passwords *passwords, const char *user, GError **error)
{
    const char *path = user_password_file(passwords->broker, user);
    g_autoptr(Secret) password = path ? secret_read(path, error) : NULL;

    if (password) {
        g_autofree char *digest = digest_of(passwords, user, password);
        remember(passwords->right, RIGHT_REMEMBERED, user, digest);
    }
    return path == NULL || password;
}

void passwords_check(Passwords *passwords, Login *login, const char *host, const char *user,
                     const char *password)
{
    g_autoptr(GError) error = NULL;
    if (!load_declared(passwords, user, &error)) {
        login_answer(login, LOGIN_UNAVAILABLE, NULL, error->message);
        return;
    }
    bool remote = passwords->directory && !user_exists(passwords->broker, user);
    bool has_password =
        user_hash(passwords->broker, user) || user_password_file(passwords->broker, user);
    CheckQueue *queue = remote ? &passwords->remote : &passwords->local;
    g_autofree char *digest = digest_of(passwords, user, password);
    g_autofree char *pair = pair_of(host, user);
    g_autofree char *key = g_strconcat(host, " ", digest, NULL);
    g_autofree char *refusal = local_refusal(passwords, user);
    PasswordCheck *check = g_hash_table_lookup(passwords->checks, key);
    bool was_wrong = g_hash_table_contains(passwords->wrong, key);
    int64_t now = g_get_monotonic_time();

    if (check) {
        login_wait_on(login, &check->waiting);
    } else if (!throttle_allows(passwords->pairs, pair, now)) {
        login_answer(login, LOGIN_THROTTLED, NULL, TOO_MANY);
    } else if (has_password && is_remembered(passwords, user, digest)) {
        login_answer(login, LOGIN_ACCEPTED, &(Identity){.user = (char *)user}, NULL);
    } else if (was_wrong && !remote) {
        login_answer(login, LOGIN_REFUSED, NULL, refusal);
    } else if (queue->queued.length >= QUEUED_MAX) {
        login_answer(login, LOGIN_UNAVAILABLE, NULL, "too many logins are waiting");
    } else {
        if (!was_wrong)
            throttle_charge(passwords->pairs, pair, now);
        check = g_new(PasswordCheck, 1);
        *check = (PasswordCheck){.passwords = passwords,
                                 .queue = queue,
                                 .key = g_steal_pointer(&key),
                                 .host = g_strdup(host),
                                 .user = g_strdup(user),
                                 .pair = g_steal_pointer(&pair),
                                 .digest = g_steal_pointer(&digest),
                                 .password = g_strdup(password),
                                 .charged = !was_wrong,
                                 .node.data = check};
        g_hash_table_insert(passwords->checks, check->key, check);
        g_queue_push_tail_link(&queue->queued, &check->node);
        login_wait_on(login, &check->waiting);
        run_queued(passwords, queue);
    }
}
