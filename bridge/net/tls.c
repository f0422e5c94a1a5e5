#include "bridge/net/tls.h"
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <signal.h>
#include <sys/stat.h>

struct TlsServer {
    TlsSettings settings;
    SSL_CTX *context;
    char *stamp; /* Of the files when they were last read, with or without success. */
};

/* The oldest queued error is the cause; the rest only trace its way up. */
static const char *take_reason(void)
{
    unsigned long code = ERR_peek_error();
    const char *reason =
        ERR_SYSTEM_ERROR(code) ? g_strerror(ERR_GET_REASON(code)) : ERR_reason_error_string(code);

    ERR_clear_error();
    return reason ? reason : "unknown error";
}

static bool refuse_file(const char *key, const char *path, GError **error)
{
    return bus_fail(error, BUS_ERROR_SYSTEM,
                    "cannot use %s '%s': %s (it must be readable, unencrypted PEM)", key, path,
                    take_reason());
}

/* OpenSSL would otherwise stop the event loop to ask at the terminal. */
static int no_passphrase(char *buffer, int size, int writing, void *context)
{
    return -1;
}

static bool load_files(SSL_CTX *context, const TlsSettings *settings, GError **error)
{
    const char *certificate = settings->certificate_file;
    const char *key = settings->key_file ? settings->key_file : certificate;

    if (settings->ca_file && !SSL_CTX_load_verify_file(context, settings->ca_file))
        return refuse_file("ca_file", settings->ca_file, error);
    if (certificate == NULL)
        return true;
    /* In this order, a key that does not match shows in the last check, whatever its type. */
    if (!SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM))
        return refuse_file("key_file", key, error);
    if (!SSL_CTX_use_certificate_chain_file(context, certificate))
        return refuse_file("certificate_file", certificate, error);
    if (!SSL_CTX_check_private_key(context)) {
        ERR_clear_error();
        return bus_fail(error, BUS_ERROR_SYSTEM,
                        "key_file '%s' is not the key of certificate_file '%s'", key, certificate);
    }
    return true;
}

static SSL_CTX *context_new(const SSL_METHOD *method, const TlsSettings *settings, GError **error)
{
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(method);
    if (context == NULL) {
        bus_fail(error, BUS_ERROR_SYSTEM, "cannot set up TLS: %s", take_reason());
        return NULL;
    }
    /* For HTTP, OpenSSL writes to sockets without MSG_NOSIGNAL. */
    signal(SIGPIPE, SIG_IGN);

    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_security_level(context, 2);
    SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20:DHE+aRSA+AESGCM");
    /* Without resumption, each connection is checked against today's authority. AMQP and HTTP
     * frame their own data, so a missing close_notify cannot truncate it unnoticed. */
    SSL_CTX_set_options(context,
                        SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_default_passwd_cb(context, no_passphrase);
    if (!load_files(context, settings, error)) {
        SSL_CTX_free(context);
        return NULL;
    }
    return context;
}

static char *stamp_files(const TlsSettings *settings)
{
    const char *paths[] = {settings->certificate_file, settings->key_file, settings->ca_file};
    GString *stamp = g_string_new(NULL);

    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        struct stat file;
        if (paths[i] && stat(paths[i], &file) == 0)
            g_string_append_printf(stamp, "%ju %jd %jd.%ld;", (uintmax_t)file.st_ino,
                                   (intmax_t)file.st_size, (intmax_t)file.st_ctim.tv_sec,
                                   file.st_ctim.tv_nsec);
    }
    return g_string_free(stamp, false);
}

static bool server_load(TlsServer *server, GError **error)
{
    const char *authority = server->settings.ca_file;

    g_free(server->stamp);
    server->stamp = stamp_files(&server->settings);
    SSL_CTX *context = context_new(TLS_server_method(), &server->settings, error);
    if (context == NULL)
        return false;
    if (authority) {
        /* A certificate is optional, as a password will do; one that is offered must verify. */
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
        SSL_CTX_set_client_CA_list(context, SSL_load_client_CA_file(authority));
    }
    SSL_CTX_free(server->context);
    server->context = context;
    return true;
}

TlsServer *tls_server_new(const TlsSettings *settings, GError **error)
{
    if (settings->certificate_file == NULL) {
        bus_fail(error, BUS_ERROR_INVALID, "TLS needs a certificate_file and a key_file");
        return NULL;
    }
    TlsServer *server = g_new0(TlsServer, 1);
    server->settings = (TlsSettings){g_strdup(settings->certificate_file),
                                     g_strdup(settings->key_file), g_strdup(settings->ca_file)};
    if (!server_load(server, error))
        g_clear_pointer(&server, tls_server_free);
    return server;
}

void tls_server_free(TlsServer *server)
{
    if (server == NULL)
        return;
    SSL_CTX_free(server->context);
    g_free(server->settings.certificate_file);
    g_free(server->settings.key_file);
    g_free(server->settings.ca_file);
    g_free(server->stamp);
    g_free(server);
}

static SSL *session_new(SSL_CTX *context)
{
    SSL *session = SSL_new(context);

    if (session == NULL)
        g_error("out of memory for a TLS session");
    return session;
}

SSL *tls_server_session(TlsServer *server)
{
    g_autofree char *stamp = stamp_files(&server->settings);
    g_autoptr(GError) error = NULL;

    if (strcmp(stamp, server->stamp) != 0) {
        if (server_load(server, &error))
            g_message("reloaded certificate '%s'", server->settings.certificate_file);
        else
            g_warning("keeping the old certificate: %s", error->message);
    }
    SSL *session = session_new(server->context);
    SSL_set_accept_state(session);
    return session;
}

/* Read once, on first need: the bundle takes tens of milliseconds to parse. */
static X509_STORE *system_authorities(void)
{
    static X509_STORE *store;

    if (store == NULL) {
        store = X509_STORE_new();
        X509_STORE_set_default_paths(store);
    }
    return store;
}

SSL *tls_client_session(const TlsSettings *settings, const char *host, GError **error)
{
    SSL_CTX *context = context_new(TLS_client_method(), settings, error);
    if (context == NULL)
        return NULL;
    if (settings->ca_file == NULL)
        SSL_CTX_set1_cert_store(context, system_authorities());
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    SSL *session = session_new(context);
    SSL_CTX_free(context);

    X509_VERIFY_PARAM *expected = SSL_get0_param(session);
    X509_VERIFY_PARAM_set_hostflags(expected, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    bool named = g_hostname_is_ip_address(host)
                     ? X509_VERIFY_PARAM_set1_ip_asc(expected, host)
                     : *host && X509_VERIFY_PARAM_set1_host(expected, host, 0) &&
                           SSL_set_tlsext_host_name(session, host);
    if (!named) {
        bus_fail(error, BUS_ERROR_INVALID, "no certificate can be checked against '%s'", host);
        SSL_free(session);
        return NULL;
    }
    SSL_set_connect_state(session);
    return session;
}

char *tls_failure(const SSL *session)
{
    long verification = SSL_get_verify_result(session);
    int code = ERR_GET_REASON(ERR_peek_error());
    const char *reason = take_reason();

    if (verification != X509_V_OK)
        return g_strdup_printf("TLS: the peer's certificate is refused: %s",
                               X509_verify_cert_error_string(verification));
    if (code == SSL_R_WRONG_VERSION_NUMBER || code == SSL_R_HTTP_REQUEST)
        return g_strdup("the peer does not speak TLS (does the URL's scheme suit the port?)");
    return g_strdup_printf("TLS: %s", reason);
}
