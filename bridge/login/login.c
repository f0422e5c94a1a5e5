/* A quick answer tells a guesser as much as a slow one, so the throttle on (host, user) comes
 * before the remembered passwords and is charged as a guess arrives. The throttle on a host alone
 * bounds the hashing that one host can cause, and does not stop remembered passwords. */
#include "bridge/login/login.h"
#include "bridge/base/secret.h"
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

};

/* One password to hash, for all who gave it.  */
typedef struct {
    Logins *logins;
    char *name; /* Its key in `checks`. */
    char *host, *user, *pair, *proof;
    char *hash;
    Secret *password;
    GQueue waiting;
    GList node;
} PasswordCheck;

struct Login {
    LoginDone *done;
    void *context;
    char *user;
    LoginResult result;
    struct event *finish;
    PasswordCheck *check; /* NULL once the result is known. */
    GList node;
};

struct Logins {
    struct event_base *base;
    const Broker *broker;
    uint8_t key[crypto_generichash_KEYBYTES];
    Throttle *pairs, *hosts;
    GHashTable *right;  /* By user: the proof of the last password that matched. */
    GHashTable *wrong;  /* Guess names that failed, so a stale password locks nobody out. */
    GHashTable *checks; /* Those queued or running, by name. */
    GQueue queued;
    PasswordCheck *running;
    Worker *worker;
};

/* A keyed digest that stands for a password in memory. It covers the stored hash, so it lapses
 * when the user is changed or deleted. */
static char *proof_of(const Logins *logins, const char *user, const char *password)
{
    const char *hash = user_hash(logins->broker, user);
    const char *parts[] = {user, hash ? hash : "", password};
    crypto_generichash_state state;
    uint8_t digest[crypto_generichash_BYTES];

    crypto_generichash_init(&state, logins->key, sizeof logins->key, sizeof digest);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++)
        crypto_generichash_update(&state, (const uint8_t *)parts[i], strlen(parts[i]) + 1);
    crypto_generichash_final(&state, digest, sizeof digest);
    return g_base64_encode(digest, sizeof digest);
}

static void answer(Login *login, LoginResult result)
{
    login->check = NULL;
    login->result = result;
    event_active(login->finish, 0, 0);
}

/* `check` is in no queue. */
static void check_end(PasswordCheck *check, LoginResult result)
{
    for (GList *node; (node = g_queue_pop_head_link(&check->waiting));)
        answer(node->data, result);
    g_hash_table_remove(check->logins->checks, check->name);

    g_free(check->name);
    g_free(check->host);
    g_free(check->user);
    g_free(check->pair);
    g_free(check->proof);
    g_free(check->hash);
    secret_free(check->password);
    g_free(check);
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

static void on_hashed(void *context, void *hashing);

static bool start_worker(Logins *logins, PasswordCheck *check)
{
    static const WorkerCalls CALLS = {hash_password, on_hashed, hashing_free};
    Hashing hashing = {g_strdup(check->hash), g_strdup(check->password), false};

    logins->worker =
        worker_start(logins->base, &CALLS, g_memdup2(&hashing, sizeof hashing), logins);
    if (logins->worker == NULL)
        g_warning("cannot start a thread to check a password: %s", g_strerror(errno));
    return logins->worker != NULL;
}

static void run_next(Logins *logins)
{
    for (GList *node; !logins->running && (node = g_queue_pop_head_link(&logins->queued));) {
        PasswordCheck *check = node->data;
        if (throttle_allows(logins->hosts, check->host, g_get_monotonic_time()) &&
            start_worker(logins, check))
            logins->running = check;
        else
            check_end(check, LOGIN_THROTTLED);
    }
}

static void on_hashed(void *context, void *hashing)
{
    Logins *logins = context;
    PasswordCheck *check = g_steal_pointer(&logins->running);

    bool current = g_strcmp0(check->hash, user_hash(logins->broker, check->user)) == 0;
    if (((Hashing *)hashing)->matches && current) {
        throttle_refund(logins->pairs, check->pair);
        g_hash_table_insert(logins->right, g_strdup(check->user), g_strdup(check->proof));
        check_end(check, LOGIN_ACCEPTED);
    } else {
        throttle_charge(logins->hosts, check->host, g_get_monotonic_time());
        if (g_hash_table_size(logins->wrong) >= WRONG_REMEMBERED)
            g_hash_table_remove_all(logins->wrong);
        g_hash_table_add(logins->wrong, g_strdup(check->name));
        check_end(check, LOGIN_REFUSED);
    }
    run_next(logins);
}

Logins *logins_new(struct event_base *base, const Broker *broker)
{
    Logins *logins = g_new(Logins, 1);

    *logins = (Logins){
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
    randombytes_buf(logins->key, sizeof logins->key);

    return logins;
}

void logins_free(Logins *logins)
{
    if (logins->running) {
        worker_cancel(logins->worker);
        check_end(logins->running, LOGIN_THROTTLED);
    }

    throttle_free(logins->pairs);
    throttle_free(logins->hosts);
    g_hash_table_unref(logins->right);
    g_hash_table_unref(logins->wrong);
    g_hash_table_unref(logins->checks);
    g_free(logins);
}

static void on_finish(evutil_socket_t unused, short what, void *context)
{
    Login *login = context;

    login->done(login->context, login->result, login->user);
    login_cancel(login);
}

static void join(Login *login, PasswordCheck *check)
{
    login->check = check;
    g_queue_push_tail_link(&check->waiting, &login->node);
}

static void decide(Logins *logins, Login *login, const char *host, const char *password)
{
    g_autofree char *proof = proof_of(logins, login->user, password);
    g_autofree char *pair = g_strconcat(host, " ", login->user, NULL);
    g_autofree char *name = g_strconcat(host, " ", proof, NULL);
    PasswordCheck *check = g_hash_table_lookup(logins->checks, name);
    int64_t now = g_get_monotonic_time();

    if (check) {
        join(login, check);
    } else if (!throttle_allows(logins->pairs, pair, now)) {
        answer(login, LOGIN_THROTTLED);
    } else if (g_strcmp0(g_hash_table_lookup(logins->right, login->user), proof) == 0) {
        answer(login, LOGIN_ACCEPTED);
    } else if (g_hash_table_contains(logins->wrong, name)) {
        answer(login, LOGIN_REFUSED);
    } else {
        throttle_charge(logins->pairs, pair, now);
        check = g_new(PasswordCheck, 1);
        *check = (PasswordCheck){
            .logins = logins,
            .name = g_steal_pointer(&name),
            .host = g_strdup(host),
            .user = g_strdup(login->user),
            .pair = g_steal_pointer(&pair),
            .proof = g_steal_pointer(&proof),
            .hash = g_strdup(user_hash(logins->broker, login->user)),
            .password = g_strdup(password),
            .node.data = check,
        };
        g_hash_table_insert(logins->checks, check->name, check);
        g_queue_push_tail_link(&logins->queued, &check->node);
        join(login, check);
        run_next(logins);
    }
}

Login *login_start(Logins *logins, const char *host, const char *user, const char *password,
                   LoginDone *done, void *context)
{
    Login *login = g_new(Login, 1);

    *login = (Login){
        .done = done,
        .context = context,
        .user = g_strdup(user),
        .finish = event_new(logins->base, -1, 0, on_finish, login),
        .node.data = login,
    };
    if (strlen(user) > USER_NAME_MAX || strlen(password) > PASSWORD_MAX)
        answer(login, LOGIN_REFUSED);
    else
        decide(logins, login, host, password);
    return login;
}

void login_cancel(Login *login)
{
    PasswordCheck *check = login->check;

    if (check) {
        g_queue_unlink(&check->waiting, &login->node);
        if (check->waiting.length == 0 && check != check->logins->running) {
            g_queue_unlink(&check->logins->queued, &check->node);
            check_end(check, LOGIN_THROTTLED);
        }
    }
    event_free(login->finish);
    g_free(login->user);
    g_free(login);
}
