/* config/yaml_emit.h: writes a JSON value as a YAML document. */
#pragma once
#include "busmodel/base/base.h"

/* Keys keep their order. A list of scalars stands on one line, and text reads back as text. */
char *yaml_from_json(json_t *value);
