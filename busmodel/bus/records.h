/* busmodel/bus/records.h: what the store keeps besides messages: JSON under a kind and a key. */
#pragma once
#include "busmodel/base/base.h"

#define RECORD_META "meta" /* The store's identity, and its reserved ids. */

#define RECORD_USER "user" /* Changing one counts as a change of topology. */

#define RECORD_LOGIN "login" /* Parts of the file's `login`, by key. Never stored. */

json_t *broker_record(const Broker *broker, const char *kind, const char *key);
GHashTable *broker_records(const Broker *broker, const char *kind); /* NULL if none. */
/* Takes the reference; NULL deletes. */
void broker_put_record(Broker *broker, const char *kind, const char *key, json_t *value);
/* The same in memory only, for what each start reads from the file. It calls no hook. */
void broker_set_unstored_record(Broker *broker, const char *kind, const char *key, json_t *value);
/* The key of a record about something that a bus names. */
char *bus_record_key(const Bus *bus, const char *name);

/* Deletes the records of a kind that `keep` refuses. It gets the key, split at its newlines. */
void broker_prune_records(Broker *broker, const char *kind,
                          bool (*keep)(Broker *broker, char **key, const json_t *value));

/* Loads one record from the store. */
bool broker_restore_record(Broker *broker, const char *kind, const char *key, Bytes json,
                           GError **error);
/* Turns one kind of record into objects, which write their own records from then on. */
bool broker_restore_kind(Broker *broker, const char *kind, bool (*restore)(Broker *, json_t *),
                         GError **error);

/* After the records are loaded: names this start of the process, and reserves its ids. */
void broker_begin_incarnation(Broker *broker);
/* A segment or queue id that no incarnation has used. */
uint64_t broker_take_id(Broker *broker);
/* Whether this incarnation belongs to the store's history and could have given out this entry id.
 * False shows that the store was replaced or restored since. */
bool broker_issued(const Broker *broker, const char *incarnation, uint64_t entry);

/* The tokens of the incarnations that could have told a foreign bus of this entry; borrowed. */
GPtrArray *broker_incarnations_knowing(const Broker *broker, uint64_t entry);
