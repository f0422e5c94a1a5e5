/* What the configuration tests share. */
#pragma once
#include "config/settings.h"
#include <criterion/criterion.h>

/* Loads text as /etc/bus.yaml, and fails the test if it has mistakes. */
Settings *must_load(const char *yaml);

/* The error for text loaded as bus.yaml; empty if there is none. */
char *mistakes_in(const char *yaml);

/* A line for each difference: "+KIND NAME", "-KIND NAME" or "~KIND NAME". */
char *changes_between(const Topology *before, const Topology *after);

#define EXPECT_CONTAINS(text, part)                                                                \
    cr_expect(strstr(text, part) != NULL, "no \"%s\" in:\n%s", part, text)
#define EXPECT_LACKS(text, part)                                                                   \
    cr_expect(strstr(text, part) == NULL, "\"%s\" is in:\n%s", part, text)
