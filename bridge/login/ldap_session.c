#include "bridge/login/ldap_session.h"
#include <errno.h>
#include <openldap.h>

static LdapSession *session_of(const Sockbuf_IO_Desc *io)
{
    return io->sbiod_pvt;
}

static int io_setup(Sockbuf_IO_Desc *io, void *session)
{
    io->sbiod_pvt = session;
    return 0;
}

/* Told that input is always ready, libldap reads instead of polling the socket. */
static int io_control(Sockbuf_IO_Desc *io, int option, void *value)
{
    return option == LBER_SB_OPT_DATA_READY;
}

static ber_slen_t io_read(Sockbuf_IO_Desc *io, void *buffer, ber_len_t size)
{
    ssize_t got = stream_read(session_of(io)->stream, buffer, size);

    session_of(io)->ended = got < 0;
    errno = got == 0 ? EWOULDBLOCK : 0;
    return got == 0 ? -1 : MAX(got, 0);
}

static ber_slen_t io_write(Sockbuf_IO_Desc *io, void *data, ber_len_t size)
{
    g_byte_array_append(session_of(io)->output, data, (guint)size);
    return (ber_slen_t)size;
}

void ldap_session_prepare(void)
{
    ldap_get_option(NULL, LDAP_OPT_PROTOCOL_VERSION, &(int){0});
}

void ldap_session_open(LdapSession *session, Stream *stream)
{
    static Sockbuf_IO calls = {
        .sbi_setup = io_setup, .sbi_ctrl = io_control, .sbi_read = io_read, .sbi_write = io_write};
    Sockbuf *buffer;

    *session = (LdapSession){.stream = stream, .output = g_byte_array_new()};
    if (ldap_init_fd(stream_socket(stream), LDAP_PROTO_EXT, NULL, &session->ldap) != LDAP_SUCCESS)
        g_error("out of memory for an LDAP session");
    ldap_get_option(session->ldap, LDAP_OPT_SOCKBUF, &buffer);
    ber_sockbuf_add_io(buffer, &calls, LBER_SBIOD_LEVEL_PROVIDER, session);
    ber_sockbuf_ctrl(buffer, LBER_SB_OPT_SET_MAX_INCOMING, &(ber_len_t){1 << 20});
    ldap_set_option(session->ldap, LDAP_OPT_PROTOCOL_VERSION, &(int){LDAP_VERSION3});
    /* Following one would open a connection that blocks, and might send the password there. */
    ldap_set_option(session->ldap, LDAP_OPT_REFERRALS, LDAP_OPT_OFF);
}

static bool flush(LdapSession *session)
{
    GByteArray *output = session->output;
    ssize_t written = stream_write(session->stream, output->data, output->len);

    if (written > 0) {
        explicit_bzero(output->data, written);
        g_byte_array_remove_range(output, 0, written);
    }
    return written >= 0;
}

void ldap_session_clear(LdapSession *session)
{
    if (session->stream == NULL)
        return;
    /* A request that is still unsent must not reach the directory after its client has gone. */
    bool idle = session->output->len == 0;
    ldap_unbind_ext(session->ldap, NULL, NULL);
    if (idle)
        flush(session);
    stream_free(session->stream);
    g_byte_array_unref(session->output);
}

const char *ldap_session_poll(LdapSession *session, int request, LDAPMessage **answer)
{
    *answer = NULL;
    if (!flush(session))
        return stream_error(session->stream);
    bool sent = session->output->len == 0;
    stream_want(session->stream, sent, !sent);
    if (!sent ||
        ldap_result(session->ldap, request, LDAP_MSG_ALL, &(struct timeval){0}, answer) >= 0)
        return NULL;
    return session->ended ? stream_error(session->stream) : "its answer is not LDAP";
}
