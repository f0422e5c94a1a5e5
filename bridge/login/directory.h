/* bridge/login/directory.h: asks an LDAP directory about one login, on a connection of its own. */
#pragma once
#include "busmodel/base/base.h"
#include <event2/event.h>

typedef struct DirectoryLogin DirectoryLogin;

/* `who` is borrowed; or it is NULL, and `error` is BUS_ERROR_UNAUTHORIZED if the directory said no,
 * and BUS_ERROR_SYSTEM if it could not be reached in time. Called once, never from within
 * directory_login_start; the DirectoryLogin is then gone. */
typedef void DirectoryDone(void *context, const Identity *who, const GError *error);

/* `settings` is login.ldap. The password may not be empty, which LDAP takes for no login at all.
 * ldap_session_prepare must have run. */
DirectoryLogin *directory_login_start(struct event_base *base, json_t *settings, const char *user,
                                      const char *password, DirectoryDone *done, void *context);
void directory_login_cancel(DirectoryLogin *login);
