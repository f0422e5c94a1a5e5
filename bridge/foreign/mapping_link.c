#include "bridge/foreign/mapping_link.h"
#include "bridge/foreign/interest_sender.h"
#include "bridge/peer/receiver.h"
#include "busmodel/mapping/mapping.h"

typedef struct {
    ManagedLink managed;
    Receiver receiver;
    char *remote, *local;
} MappingLink;

static Mapping *mapping_of(const MappingLink *link)
{
    return g_hash_table_lookup(link->managed.foreign_link->foreign->mappings, link->remote);
}

static void on_opened(Receiver *receiver)
{
    MappingLink *link = OWNER_OF(receiver, MappingLink, receiver);
    managed_link_opened(&link->managed);
    managed_link_recovered(&link->managed);
    /* The proxy may have been deleted, or refused until now, and so know no patterns. */
    mapping_restart(mapping_of(link));
}

static void on_ended(Receiver *receiver, DetachCause cause, const Condition *why)
{
    ManagedLink *managed = &OWNER_OF(receiver, MappingLink, receiver)->managed;
    if (receiver->took_any)
        managed->failures = 0;
    managed_link_ended(managed, cause, why);
}

static void start(ManagedLink *managed)
{
    static const ReceiverCalls CALLS = {.opened = on_opened, .ended = on_ended};
    MappingLink *link = OWNER_OF(managed, MappingLink, managed);
    Attach attach = managed_link_attach(managed, &link->receiver.incoming.link, false, NULL);

    receiver_attach_mapping(&link->receiver, &CALLS, managed->foreign_link->peer, &attach,
                            link->remote, link->local);
}

static void link_free(ManagedLink *managed)
{
    MappingLink *link = OWNER_OF(managed, MappingLink, managed);
    managed_link_clear(managed);
    g_free(link->remote);
    g_free(link->local);
    g_free(link);
}

static bool is_wanted(const ManagedLink *managed)
{
    const MappingLink *link = OWNER_OF(managed, MappingLink, managed);
    const Mapping *mapping = mapping_of(link);
    return mapping != NULL && strcmp(mapping->local, link->local) == 0;
}

static const char *obstacle(const ManagedLink *managed)
{
    return interest_sender_problem(managed->foreign_link);
}

static char *label_of(const char *remote)
{
    return g_strdup_printf("mapping of '%s'", remote);
}

ManagedLink *mapping_link_find(const ForeignLink *foreign_link, const char *remote)
{
    g_autofree char *label = label_of(remote);
    return managed_link_find(foreign_link, label);
}

void mapping_links_add(ForeignLink *foreign_link)
{
    static const ManagedLinkCalls CALLS = {
        .start = start, .free = link_free, .is_wanted = is_wanted, .obstacle = obstacle};

    EACH_VALUE (Mapping, mapping, foreign_link->foreign->mappings) {
        g_autofree char *label = label_of(mapping->remote);
        if (managed_link_find(foreign_link, label) != NULL)
            continue;
        MappingLink *link = g_new(MappingLink, 1);
        *link =
            (MappingLink){.remote = g_strdup(mapping->remote), .local = g_strdup(mapping->local)};
        managed_link_init(&link->managed, &CALLS, foreign_link, label);
        link->managed.subject = link->remote;
    }
}
