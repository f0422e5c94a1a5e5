/* bridge/cli/store_commands.c: backup, check, restore, copy and salvage, which use the store
 * directly. */
#include "bridge/admin/call.h"
#include "bridge/admin/stats.h"
#include "bridge/cli/command.h"
#include "bridge/cli/output.h"
#include "store/maintenance/maintenance.h"

typedef bool StoreAction(const Invocation *invocation, const StoreOptions *store, bool replace,
                         StoreContents *contents, GError **error);

/* Adds to `result`, and prints that or a sentence. */
static bool report_with(const Invocation *invocation, const char *did,
                        const StoreContents *contents, json_t *result)
{
    row_put_number(result, "records", contents->records);
    row_put_number(result, "messages", contents->messages);
    row_put_number(result, "entries", contents->entries);
    row_put_number(result, "bytes", contents->bytes);
    if (invocation->json)
        print_json(result, false);
    else
        printf("%s %" PRIu64 " message%s (%" PRIu64 " bytes, %" PRIu64 " on queues) and %" PRIu64
               " record%s\n",
               did, contents->messages, plural(contents->messages), contents->bytes,
               contents->entries, contents->records, plural(contents->records));
    return true;
}

static bool report(const Invocation *invocation, const char *did, const StoreContents *contents)
{
    json_auto_t *result = json_object();
    return report_with(invocation, did, contents, result);
}

/* Where the target holds something, asks before replacing it. */
static bool run_on_store(Invocation *invocation, StoreAction *action, const char *did,
                         GError **error)
{
    g_autoptr(Settings) location = settings_load_location(invocation->config, error);
    if (!location)
        return false;
    StoreOptions store = {.data_dir = location->data_dir, .url = location->store};
    bool force = given_flag(invocation, "force");
    StoreContents contents = {0};
    g_autoptr(GError) failure = NULL;

    if (action(invocation, &store, force, &contents, &failure))
        return report(invocation, did, &contents);
    if (force || !(invocation->command->operation->traits & OPERATION_CONFIRMS) ||
        !g_error_matches(failure, BUS_ERROR, BUS_ERROR_NOT_ALLOWED)) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    g_autofree char *question = g_strdup_printf("%s. Replace it?", failure->message);
    return confirm(question, error) && action(invocation, &store, true, &contents, error) &&
           report(invocation, did, &contents);
}

static bool back_up(const Invocation *invocation, const StoreOptions *store, bool replace,
                    StoreContents *contents, GError **error)
{
    return store_backup(store, given_text(invocation, "file"), contents, error);
}

static bool run_backup(Invocation *invocation, GError **error)
{
    return run_on_store(invocation, back_up, "Backed up", error);
}

#define PARAMETER_BACKUP(text, needed)                                                             \
    {                                                                                              \
        .name = "file", .type = PARAMETER_PATH, .placeholder = "FILE", .help = text,               \
        .positional = true, .required = needed                                                     \
    }

const Command store_backup_command = {
    .operation =
        &(const Operation){
            .name = "store backup",
            .summary = "Write a consistent copy of the store to a file",
            .details = "The server may be running. The file appears once it is checked and synced.",
            .parameters = (const Parameter[]){PARAMETER_BACKUP("A new file", true), {0}}},
    .run = run_backup,
};

static bool check(const Invocation *invocation, const StoreOptions *store, bool replace,
                  StoreContents *contents, GError **error)
{
    return store_check(store, contents, error);
}

static bool run_check(Invocation *invocation, GError **error)
{
    static const char did[] = "No damage in";
    const char *file = given_text(invocation, "file");
    StoreContents contents = {0};
    if (!file)
        return run_on_store(invocation, check, did, error);
    return store_check_backup(file, &contents, error) && report(invocation, did, &contents);
}

const Command store_check_command = {
    .operation =
        &(const Operation){
            .name = "store check",
            .summary = "Read the whole store, or a backup, and report damage",
            .details = "The server may be running.",
            .parameters =
                (const Parameter[]){PARAMETER_BACKUP("A backup to check instead", false), {0}}},
    .run = run_check,
};

static bool restore(const Invocation *invocation, const StoreOptions *store, bool replace,
                    StoreContents *contents, GError **error)
{
    return store_restore(store, given_text(invocation, "file"), replace, contents, error);
}

static bool run_restore(Invocation *invocation, GError **error)
{
    return run_on_store(invocation, restore, "Restored", error);
}

const Command store_restore_command = {
    .operation =
        &(const Operation){
            .name = "store restore",
            .summary = "Replace the store with a backup",
            .details = "The server must be stopped. It is all or nothing.",
            .traits = OPERATION_CONFIRMS,
            .parameters =
                (const Parameter[]){PARAMETER_BACKUP("The backup", true), PARAMETER_FORCE, {0}}},
    .run = run_restore,
};

static bool copy(const Invocation *invocation, const StoreOptions *store, bool replace,
                 StoreContents *contents, GError **error)
{
    const char *to = given_text(invocation, "to");
    bool sqlite = g_str_equal(to, "sqlite");
    if (!sqlite && !g_str_has_prefix(to, "postgresql://") && !g_str_has_prefix(to, "postgres://"))
        return bus_fail(error, BUS_ERROR_INVALID, "--to takes 'sqlite' or a postgresql:// URL");
    StoreOptions target = {.data_dir = store->data_dir, .url = sqlite ? NULL : to};
    return store_copy(store, &target, replace, contents, error);
}

static bool run_copy(Invocation *invocation, GError **error)
{
    return run_on_store(invocation, copy, "Copied", error);
}

const Command store_copy_command = {
    .operation =
        &(const Operation){
            .name = "store copy",
            .summary = "Copy the store from SQLite to PostgreSQL, or back",
            .details = "The server must be stopped. The copy is verified and the source is kept;\n"
                       "change 'store' in the file afterwards.",
            .traits = OPERATION_CONFIRMS,
            .parameters =
                (const Parameter[]){{.name = "to",
                                     .placeholder = "STORE",
                                     .required = true,
                                     .help = "A postgresql:// URL, or 'sqlite' for data_dir"},
                                    PARAMETER_FORCE,
                                    {0}}},
    .run = run_copy,
};

static void explain_losses(const StoreLosses *losses)
{
    printf("Whole, but without their queue, so now on " SYSTEM_EXCEPTION_DESTINATION ": %" PRIu64
           "\n"
           "Damaged, with the bytes that were found kept there too: %" PRIu64 "\n"
           "Lost: %" PRIu64 "%s\n",
           losses->moved, losses->damaged, losses->lost,
           losses->index ? ", and any whose index was lost with them" : "");
    if (losses->records)
        printf("Records were damaged, and %" PRIu64
               " more needed them. The configuration file's definitions are back.\n"
               "Check users, subscriptions, prepared transactions and what commands defined.\n",
               losses->dropped_records);
    if (losses->login_locked)
        puts("No user is left, so the user '" SALVAGE_LOCK_USER
             "', who cannot log in, keeps login on.\n"
             "Add the users again and then delete that one; if there were none, just delete it.");
    if (losses->history)
        puts("The history could not be read whole, and is left out.");
    puts("Messages that were consumed may return. 'busbridge store restore' puts the file in "
         "place.");
}

static bool run_salvage(Invocation *invocation, GError **error)
{
    g_autoptr(Settings) settings = settings_load(invocation->config, error);
    StoreContents contents = {0};
    StoreLosses losses = {0};
    if (!settings ||
        !store_salvage(&(StoreOptions){.data_dir = settings->data_dir, .url = settings->store},
                       given_text(invocation, "file"), settings->topology, &settings->limits,
                       &contents, &losses, error))
        return false;
    json_auto_t *result =
        json_pack("{sb sb sb sb}", "records_damaged", losses.records, "index_damaged", losses.index,
                  "history_lost", losses.history, "login_locked", losses.login_locked);
    row_put_number(result, "moved", losses.moved);
    row_put_number(result, "damaged", losses.damaged);
    row_put_number(result, "lost", losses.lost);
    row_put_number(result, "dropped_records", losses.dropped_records);
    report_with(invocation, "Salvaged", &contents, result);
    if (!invocation->json)
        explain_losses(&losses);
    return true;
}

const Command store_salvage_command = {
    .operation =
        &(const Operation){
            .name = "store salvage",
            .summary = "Write a backup of what can be read of a damaged store",
            .details =
                "The server must be stopped. The store, which must be SQLite, is not changed.",
            .parameters = (const Parameter[]){PARAMETER_BACKUP("A new file", true), {0}}},
    .run = run_salvage,
};
