/* A quick answer tells a guesser as much as a slow one, so the throttle on (host, user) comes
 * before the remembered passwords and is charged as a guess arrives. The throttle on a host alone
 * bounds the hashing that one host can cause, and does not stop remembered passwords. */
#include "bridge/net/login.h"
#include "bridge/net/throttle.h"
#include "busmodel/security/users.h"
#include <pthread.h>
#include <sodium.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    USER_BURST = 10,
    USER_INTERVAL = 6 * G_USEC_PER_SEC,
    HOST_BURST = 30,
    HOST_INTERVAL = G_USEC_PER_SEC,
    WRONG_REMEMBERED = 1024,
    WORKER_STACK = 256 << 10,
};

/* One password to hash, for all who gave it. The worker has `hash`, `password` and `matches`. */
typedef struct {
    Logins *logins;
    char *name; /* Its key in `password_checks`. */
    char *host, *user, *pair, *proof;
    char *hash, *password;
    bool matches;
    GQueue waiting;
    GList node;
} PasswordCheck;

struct Login {
    LoginDone *done;
    void *context;
    char *user;
    LoginResult result;
    struct event *finish;
    PasswordCheck *password_check; /* NULL once the result is known. */
    GList node;
};

struct Logins {
    struct event_base *base;
    const Broker *broker;
    uint8_t key[crypto_generichash_KEYBYTES];
    Throttle *pairs, *hosts;
    GHashTable *right; /* By user: the proof of the last password that matched. */
    GHashTable *wrong; /* Guess names that failed, so a stale password locks nobody out. */
    GHashTable *password_checks; /* Those queued or running, by name. */
    GQueue queued;
    PasswordCheck *running;
    pthread_t worker;
    int signal; /* An eventfd that the worker writes as it ends. */
    struct event *finished;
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
    login->password_check = NULL;
    login->result = result;
    event_active(login->finish, 0, 0);
}

/* `password_check` is in no queue. */
static void password_check_end(PasswordCheck *password_check, LoginResult result)
{
    for (GList *node; (node = g_queue_pop_head_link(&password_check->waiting));)
        answer(node->data, result);
    g_hash_table_remove(password_check->logins->password_checks, password_check->name);
    sodium_memzero(password_check->password, strlen(password_check->password));
    g_free(password_check->name);
    g_free(password_check->host);
    g_free(password_check->user);
    g_free(password_check->pair);
    g_free(password_check->proof);
    g_free(password_check->hash);
    g_free(password_check->password);
    g_free(password_check);
}

static void *work(void *context)
{
    PasswordCheck *password_check = context;

    password_check->matches = password_matches(password_check->hash, password_check->password);
    eventfd_write(password_check->logins->signal, 1);
    return NULL;
}

/* A thread for each guess costs far less than the hash, and leaves none behind when idle. */
static bool start_worker(Logins *logins, PasswordCheck *password_check)
{
    pthread_attr_t attributes;

    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, WORKER_STACK);
    int failure = pthread_create(&logins->worker, &attributes, work, password_check);
    pthread_attr_destroy(&attributes);
    if (failure)
        g_warning("cannot start a thread to check a password: %s", g_strerror(failure));
    return failure == 0;
}

static void run_next(Logins *logins)
{
    for (GList *node; !logins->running && (node = g_queue_pop_head_link(&logins->queued));) {
        PasswordCheck *password_check = node->data;
        if (throttle_allows(logins->hosts, password_check->host, g_get_monotonic_time()) &&
            start_worker(logins, password_check))
            logins->running = password_check;
        else
            password_check_end(password_check, LOGIN_THROTTLED);
    }
}

static void on_finished(evutil_socket_t signal, short what, void *context)
{
    Logins *logins = context;
    PasswordCheck *password_check = g_steal_pointer(&logins->running);
    eventfd_t count;

    eventfd_read(signal, &count);
    pthread_join(logins->worker, NULL);
    bool current =
        g_strcmp0(password_check->hash, user_hash(logins->broker, password_check->user)) == 0;
    if (password_check->matches && current) {
        throttle_refund(logins->pairs, password_check->pair);
        g_hash_table_insert(logins->right, g_strdup(password_check->user),
                            g_strdup(password_check->proof));
        password_check_end(password_check, LOGIN_ACCEPTED);
    } else {
        throttle_charge(logins->hosts, password_check->host, g_get_monotonic_time());
        if (g_hash_table_size(logins->wrong) >= WRONG_REMEMBERED)
            g_hash_table_remove_all(logins->wrong);
        g_hash_table_add(logins->wrong, g_strdup(password_check->name));
        password_check_end(password_check, LOGIN_REFUSED);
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
        .password_checks = name_table_new(NULL, NULL),
        .signal = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
    };
    if (logins->signal < 0 || sodium_init() < 0)
        g_error("cannot set up password checks");
    randombytes_buf(logins->key, sizeof logins->key);
    logins->finished = event_new(base, logins->signal, EV_READ | EV_PERSIST, on_finished, logins);
    event_add(logins->finished, NULL);
    return logins;
}

void logins_free(Logins *logins)
{
    if (logins->running) {
        pthread_join(logins->worker, NULL);
        password_check_end(logins->running, LOGIN_THROTTLED);
    }
    event_free(logins->finished);
    close(logins->signal);
    throttle_free(logins->pairs);
    throttle_free(logins->hosts);
    g_hash_table_unref(logins->right);
    g_hash_table_unref(logins->wrong);
    g_hash_table_unref(logins->password_checks);
    g_free(logins);
}

static void on_finish(evutil_socket_t unused, short what, void *context)
{
    Login *login = context;

    login->done(login->context, login->result, login->user);
    login_cancel(login);
}

static void join(Login *login, PasswordCheck *password_check)
{
    login->password_check = password_check;
    g_queue_push_tail_link(&password_check->waiting, &login->node);
}

static void decide(Logins *logins, Login *login, const char *host, const char *password)
{
    g_autofree char *proof = proof_of(logins, login->user, password);
    g_autofree char *pair = g_strconcat(host, " ", login->user, NULL);
    g_autofree char *name = g_strconcat(host, " ", proof, NULL);
    PasswordCheck *password_check = g_hash_table_lookup(logins->password_checks, name);
    int64_t now = g_get_monotonic_time();

    if (password_check) {
        join(login, password_check);
    } else if (!throttle_allows(logins->pairs, pair, now)) {
        answer(login, LOGIN_THROTTLED);
    } else if (g_strcmp0(g_hash_table_lookup(logins->right, login->user), proof) == 0) {
        answer(login, LOGIN_ACCEPTED);
    } else if (g_hash_table_contains(logins->wrong, name)) {
        answer(login, LOGIN_REFUSED);
    } else {
        throttle_charge(logins->pairs, pair, now);
        password_check = g_new(PasswordCheck, 1);
        *password_check = (PasswordCheck){
            .logins = logins,
            .name = g_steal_pointer(&name),
            .host = g_strdup(host),
            .user = g_strdup(login->user),
            .pair = g_steal_pointer(&pair),
            .proof = g_steal_pointer(&proof),
            .hash = g_strdup(user_hash(logins->broker, login->user)),
            .password = g_strdup(password),
            .node.data = password_check,
        };
        g_hash_table_insert(logins->password_checks, password_check->name, password_check);
        g_queue_push_tail_link(&logins->queued, &password_check->node);
        join(login, password_check);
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
    PasswordCheck *password_check = login->password_check;

    if (password_check) {
        g_queue_unlink(&password_check->waiting, &login->node);
        if (password_check->waiting.length == 0 &&
            password_check != password_check->logins->running) {
            g_queue_unlink(&password_check->logins->queued, &password_check->node);
            password_check_end(password_check, LOGIN_THROTTLED);
        }
    }
    event_free(login->finish);
    g_free(login->user);
    g_free(login);
}
