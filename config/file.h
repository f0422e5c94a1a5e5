/* config/file.h: reads a whole file of bounded size. */
#pragma once
#include "busmodel/base/base.h"

enum { CONFIG_FILE_MIB_MAX = 16 };

/* The error gives the cause, without the path. */
GString *config_file_read(const char *path, GError **error);

static inline Bytes bytes_of_string(const GString *text)
{
    return (Bytes){(const uint8_t *)text->str, text->len};
}
