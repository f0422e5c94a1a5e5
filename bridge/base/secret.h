/* bridge/base/secret.h: passwords in memory, and in files of their own. */
#pragma once
#include "busmodel/base/base.h"

typedef char Secret; /* A text that is wiped as it is freed. */

void secret_free(Secret *secret);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Secret, secret_free)

/* The first line of a text or a file, which may not be empty. */
Secret *secret_parse(const char *text, GError **error);
Secret *secret_read(const char *path, GError **error);
