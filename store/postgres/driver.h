/* store/postgres/driver.h: the store as the schema `busbridge` of a PostgreSQL database. */
#pragma once
#include "store/database/database.h"

/* Only checks `url`; the connection is made on first use. */
Database *postgres_open(const char *url, DatabaseRole role, GError **error);
