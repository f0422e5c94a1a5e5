#include "bridge/net/tls_layer.h"
#include "bridge/net/stream_layer.h"
#include <openssl/err.h>
#include <openssl/ssl.h>

typedef struct {
    StreamLayer layer;
    SSL *session;
    bool failed; /* OpenSSL allows no shutdown after a failure. */
} TlsLayer;

static int bio_result(BIO *bio, ssize_t moved, int direction)
{
    BIO_clear_retry_flags(bio);
    if (moved == 0)
        BIO_set_flags(bio, direction | BIO_FLAGS_SHOULD_RETRY);
    return moved > 0 ? (int)moved : -1;
}

static int bio_read(BIO *bio, char *buffer, int size)
{
    return bio_result(bio, layer_read_below(BIO_get_data(bio), buffer, size), BIO_FLAGS_READ);
}

static int bio_write(BIO *bio, const char *data, int size)
{
    return bio_result(bio, layer_write_below(BIO_get_data(bio), data, size), BIO_FLAGS_WRITE);
}

static long bio_control(BIO *bio, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

/* OpenSSL's way to the layer below. */
static BIO *bio_new(StreamLayer *layer)
{
    static BIO_METHOD *method;

    if (method == NULL) {
        method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "stream layer");
        BIO_meth_set_read(method, bio_read);
        BIO_meth_set_write(method, bio_write);
        BIO_meth_set_ctrl(method, bio_control);
    }
    BIO *bio = BIO_new(method);
    BIO_set_data(bio, layer);
    BIO_set_init(bio, true);
    return bio;
}

/* After a call that moved nothing: 0 if it has to wait, else -1. */
static ssize_t stopped(TlsLayer *tls)
{
    int cause = SSL_get_error(tls->session, 0);

    if (cause == SSL_ERROR_WANT_READ || cause == SSL_ERROR_WANT_WRITE)
        return 0;
    tls->failed = true;
    g_autofree char *why = cause == SSL_ERROR_SSL ? tls_failure(tls->session) : NULL;
    return layer_fail(&tls->layer, why);
}

/* OpenSSL moves one record a call. Exactly one of `into` and `from` is set. */
static ssize_t move(TlsLayer *tls, uint8_t *into, const uint8_t *from, size_t size)
{
    size_t total = 0;

    ERR_clear_error();
    for (size_t moved = 0; total < size; total += moved) {
        if (!(into ? SSL_read_ex(tls->session, into + total, size - total, &moved)
                   : SSL_write_ex(tls->session, from + total, size - total, &moved)))
            return stopped(tls) < 0 && total == 0 ? -1 : (ssize_t)total;
    }
    return (ssize_t)total;
}

static ssize_t tls_read(StreamLayer *layer, uint8_t *buffer, size_t size)
{
    return move((TlsLayer *)layer, buffer, NULL, size);
}

static ssize_t tls_write(StreamLayer *layer, const uint8_t *data, size_t size)
{
    return move((TlsLayer *)layer, NULL, data, size);
}

static bool tls_has_input(const StreamLayer *layer)
{
    return SSL_pending(((const TlsLayer *)layer)->session) > 0;
}

static void tls_close(StreamLayer *layer)
{
    TlsLayer *tls = (TlsLayer *)layer;

    if (!tls->failed && SSL_is_init_finished(tls->session))
        SSL_shutdown(tls->session);
    ERR_clear_error();
}

static void tls_clear(StreamLayer *layer)
{
    SSL_free(((TlsLayer *)layer)->session);
}

static const StreamLayerCalls TLS = {tls_read, tls_write, tls_has_input, tls_close, tls_clear};

void stream_push_tls(Stream *stream, SSL *session)
{
    TlsLayer *tls = g_new0(TlsLayer, 1);
    BIO *bio = bio_new(&tls->layer);

    tls->session = session;
    SSL_set_bio(session, bio, bio);
    stream_push(stream, &tls->layer, &TLS);
}

bool stream_is_tls(const Stream *stream)
{
    return stream_find_layer(stream, &TLS) != NULL;
}

char *stream_certified_name(const Stream *stream)
{
    const TlsLayer *tls = (TlsLayer *)stream_find_layer(stream, &TLS);
    const X509 *certificate = tls ? SSL_get0_peer_certificate(tls->session) : NULL;
    if (certificate == NULL || SSL_get_verify_result(tls->session) != X509_V_OK)
        return NULL;

    /* Two common names, or one with a NUL, could be read as somebody else's. */
    const X509_NAME *subject = X509_get_subject_name(certificate);
    int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (index < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, index) >= 0)
        return NULL;
    unsigned char *text = NULL;
    int size =
        ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
    char *name = size > 0 && !memchr(text, 0, size) ? g_strndup((char *)text, size) : NULL;
    OPENSSL_free(text);
    return name;
}
