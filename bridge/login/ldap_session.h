/* bridge/login/ldap_session.h: libldap over one of our streams, so that it never blocks, and the
 * directory is reached by the same DNS and TLS rules as everything else. */
#pragma once
#include "bridge/net/stream.h"
#include <ldap.h>

typedef struct {
    LDAP *ldap; /* For requests that do not wait. */
    Stream *stream;
    GByteArray *output;
    bool ended;
} LdapSession;

/* libldap looks up this machine's name when it is first used. This does that, and may block. */
void ldap_session_prepare(void);

/* Takes `stream`. The session may not move. */
void ldap_session_open(LdapSession *session, Stream *stream);
void ldap_session_clear(LdapSession *session); /* It may be zeroed. */

/* Writes and reads what it can. `answer` is the whole answer to the request, for ldap_msgfree, or
 * NULL while the stream has to call back. Returns NULL, or why the session has failed. */
const char *ldap_session_poll(LdapSession *session, int request, LDAPMessage **answer);
