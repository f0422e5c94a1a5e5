#include "busmodel/transaction/xa.h"
#include "busmodel/bus/state.h"

enum { XID_PART_BYTES = 64 };

typedef enum {
    VERB_SUSPEND,
    VERB_PREPARE,
    VERB_COMMIT_ONE_PHASE,
    VERB_COMMIT, /* From here on, a request brings no work. */
    VERB_ROLLBACK,
    VERB_FORGET,
    VERB_COUNT,
} Verb;

static const char *const VERBS[] = {"suspend", "prepare",  "commit-one-phase",
                                    "commit",  "rollback", "forget"};

static const char *const ERRORS[] = {
    [XA_RBROLLBACK] = "XA_RBROLLBACK", [XA_RETRY] = "XA_RETRY",     [XA_HEURCOM] = "XA_HEURCOM",
    [XA_HEURRB] = "XA_HEURRB",         [XAER_NOTA] = "XAER_NOTA",   [XAER_DUPID] = "XAER_DUPID",
    [XAER_INVAL] = "XAER_INVAL",       [XAER_PROTO] = "XAER_PROTO", [XAER_RMFAIL] = "XAER_RMFAIL"};

static bool is_xid_part(const char *text)
{
    size_t length = strspn(text, "0123456789abcdef");
    return text[length] == '\0' && length % 2 == 0 && length <= (size_t)2 * XID_PART_BYTES;
}

/* An XID has one spelling, as the text is its key. */
static bool is_xid(const char *text)
{
    g_auto(GStrv) parts = g_strsplit(text, ":", 3);
    char format[16];
    if (g_strv_length(parts) != 3)
        return false;
    g_snprintf(format, sizeof format, "%d", (int32_t)g_ascii_strtoll(parts[0], NULL, 10));
    return strcmp(format, parts[0]) == 0 && is_xid_part(parts[1]) && is_xid_part(parts[2]);
}

static Transaction *take_suspended(XaClient *client, const char *xid)
{
    g_autofree char *key = NULL;
    Transaction *transaction = NULL;
    if (client->suspended != NULL)
        g_hash_table_steal_extended(client->suspended, xid, (gpointer *)&key,
                                    (gpointer *)&transaction);
    return transaction;
}

/* Takes `*work`, unless it fails before that is used. */
static bool submit_work(XaClient *client, Verb verb, const char *xid, bool resumes,
                        Transaction **work, GError **error)
{
    Transaction *earlier = take_suspended(client, xid);
    if (earlier != NULL) {
        transaction_merge(earlier, *work);
        *work = earlier;
    }
    if (resumes && earlier == NULL)
        return xa_fail(error, XA_RBROLLBACK, "the branch's earlier work ended with its connection");
    if (verb == VERB_SUSPEND && xa_suspended_count(client) >= client->bus->broker->limits.links)
        return xa_fail(error, XA_RBROLLBACK,
                       "the connection has too many suspended branches (limits.links)");
    if (!branch_check_unused(client->bus, client->who, xid, error))
        return false;

    Transaction *transaction = g_steal_pointer(work);
    if (verb == VERB_PREPARE)
        return branch_prepare(client->bus, client->who, client->client, xid, transaction, error);
    if (verb == VERB_COMMIT_ONE_PHASE) {
        g_autoptr(GError) refusal = NULL;
        return transaction_commit(transaction, &refusal) ||
               xa_fail(error, XA_RBROLLBACK, refusal->message);
    }
    if (client->suspended == NULL)
        client->suspended = name_table_new(g_free, (GDestroyNotify)transaction_rollback);
    g_hash_table_insert(client->suspended, g_strdup(xid), transaction);
    return true;
}

static bool execute(XaClient *client, const Message *request, Transaction **work, GError **error)
{
    WireValue subject = message_property(request, PROPERTY_SUBJECT);
    Verb verb = 0;
    while (verb < VERB_COUNT && !bytes_equal(subject.content, bytes_of(VERBS[verb])))
        verb++;
    if (verb == VERB_COUNT)
        return xa_fail(error, XAER_INVAL,
                       "the subject must be suspend, prepare, commit-one-phase, commit, rollback "
                       "or forget");
    WireValue field = message_lookup(request, SECTION_APPLICATION, "xid");
    g_autofree char *xid = bytes_dup_text(field.content);
    if (!wire_is_text(&field) || strlen(xid) != field.content.size || !is_xid(xid))
        return xa_fail(error, XAER_INVAL,
                       "the property 'xid' must be FORMAT:GLOBAL:BRANCH, a decimal int and twice "
                       "up to 64 bytes in lower-case hex");

    WireValue resumes = message_lookup(request, SECTION_APPLICATION, "resumes");
    if (verb < VERB_COMMIT)
        return submit_work(client, verb, xid, wire_is_true(&resumes), work, error);
    if (transaction_has_work(*work))
        return xa_fail(error, XAER_PROTO, "this request needs a transaction of its own");
    if (verb == VERB_FORGET)
        return branch_forget(client->bus, client->who, xid, error);
    if (verb == VERB_ROLLBACK && client->suspended != NULL &&
        g_hash_table_remove(client->suspended, xid) && branch_find(client->bus, xid) == NULL)
        return true;
    return branch_complete(client->bus, client->who, xid, verb == VERB_COMMIT, error);
}

bool xa_execute(XaClient *client, const Message *request, Transaction *transaction, GError **error)
{
    bool done = execute(client, request, &transaction, error);
    if (transaction != NULL)
        transaction_rollback(transaction);
    if (!done && error != NULL)
        g_prefix_error(error, "%s: ", ERRORS[(*error)->code]);
    return done;
}

Message *xa_recover(const XaClient *client)
{
    const Bus *bus = client->bus;
    g_autoptr(GString) lines = g_string_new(NULL);
    for (const GList *node = broker_branches(bus->broker)->head; node != NULL; node = node->next) {
        const Branch *branch = node->data;
        if (strcmp(branch->bus, bus->name) == 0 && branch_belongs_to(bus, branch, client->who))
            g_string_append_printf(lines, "%s\n", branch->xid);
    }
    g_autoptr(GByteArray) encoded = g_byte_array_new();
    wire_put_descriptor(encoded, AMQP_VALUE);
    wire_put_string(encoded, lines->str);
    return message_parse((Bytes){encoded->data, encoded->len}, broker_now(bus->broker),
                         NESTING_TRUSTED, NULL);
}

guint xa_suspended_count(const XaClient *client)
{
    return client->suspended ? g_hash_table_size(client->suspended) : 0;
}

static gboolean abandon(gpointer xid, gpointer transaction, gpointer unused)
{
    g_free(xid);
    transaction_abandon(transaction, OUTCOME_INTERRUPTED);
    return TRUE;
}

void xa_client_clear(XaClient *client)
{
    if (client->suspended != NULL)
        g_hash_table_foreach_steal(client->suspended, abandon, NULL);
    g_clear_pointer(&client->suspended, g_hash_table_unref);
}
