/* store/sqlite/space.c: the writer's use of the disk: checkpoints, giving free pages back, and
 * the reserve that lets acknowledgements commit on a disk that something else has filled. */
#include "store/database/body_file.h"
#include "store/database/files.h"
#include "store/sqlite/connection.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    MIB_PAGES = (1 << 20) / SQLITE_PAGE_BYTES,
    SHORT_LOG_PAGES = 16 * MIB_PAGES,
    LONG_LOG_PAGES = 256 * MIB_PAGES,
    LOG_COMMITS = 48,                  /* Between those two sizes, a checkpoint follows so many. */
    BUSY_SLACK_PAGES = 64 * MIB_PAGES, /* Free pages that steady traffic will use again. */
    RESERVE_BYTES = 64 << 20,
    ROUND_US = 500 * G_TIME_SPAN_MILLISECOND, /* Between looks at the disk and at free pages. */
    IDLE_ROUNDS = 6, /* A shorter pause keeps its space: a file that grows is far slower to sync. */
    SHRINK_STEP_US = 5 * G_TIME_SPAN_MILLISECOND,
};

/* Also replaces SQLite's own checkpoints, which would delay the answer to a commit. */
static int note_commit(void *context, sqlite3 *handle, const char *name, int log_pages)
{
    Sqlite *sqlite = context;
    /* Pages that are used again are copied once, so a longer log means fewer writes. It also
     * means longer pauses, which only large commits can afford. */
    sqlite->checkpoint_at =
        CLAMP(LOG_COMMITS * (log_pages - sqlite->log_pages), SHORT_LOG_PAGES, LONG_LOG_PAGES);
    sqlite->log_pages = log_pages;
    sqlite->may_checkpoint = true;
    return SQLITE_OK;
}

static uint64_t log_size(const Sqlite *sqlite)
{
    g_autofree char *log = g_strconcat(sqlite->base.name, "-wal", NULL);
    return files_size(log);
}

/* The bytes by which the next checkpoint will lengthen the file. */
static int64_t pending_growth(const Sqlite *sqlite)
{
    return MAX(sqlite->file_pages * SQLITE_PAGE_BYTES - (int64_t)files_size(sqlite->base.name), 0);
}

/* Asks for twice as much at first, since a quota does not show in the free space. Where the file
 * system cannot set space aside, limits.free_disk is the only margin. */
static bool take_reserve(Sqlite *sqlite, off_t bytes)
{
    bool taken = fallocate(sqlite->reserve_fd, 0, 0, 2 * bytes) == 0;
    bool no_room = !taken && (errno == ENOSPC || errno == EDQUOT);
    return ftruncate(sqlite->reserve_fd, taken ? bytes : 0) == 0 && !no_room;
}

static void measure(Sqlite *sqlite)
{
    Database *database = &sqlite->base;
    sqlite->measured_pages = sqlite->log_pages;
    sqlite->measured_bodies = body_file_size(database->bodies);
    database->size = files_size(database->name) + log_size(sqlite) + sqlite->measured_bodies;

    struct statvfs disk;
    if (fstatvfs(sqlite->lock_fd, &disk) != 0)
        return;
    database->free_disk = (uint64_t)disk.f_bavail * disk.f_frsize;
    uint64_t reserve = MIN(RESERVE_BYTES, (uint64_t)disk.f_blocks * disk.f_frsize / 8);
    sqlite->growth_limit = (int64_t)(reserve / 4 / SQLITE_PAGE_BYTES);
    if (!sqlite->has_reserve && database->free_disk >= 2 * reserve &&
        (sqlite->has_reserve = take_reserve(sqlite, (off_t)reserve)))
        database->free_disk -= reserve;
    database->usable = sqlite->has_reserve ? (int64_t)MIN(database->free_disk, USABLE_UNKNOWN) -
                                                 pending_growth(sqlite)
                                           : -1;
}

bool sqlite_space_start(Sqlite *sqlite, const StoreOptions *options, GError **error)
{
    g_autofree char *reserve = g_strconcat(sqlite->base.name, ".reserve", NULL);
    sqlite->reserve_fd = open(reserve, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (sqlite->reserve_fd < 0 || unlink(reserve) != 0)
        return files_fail(error, "create", reserve);
    sqlite->base.wanted_free = options->free_disk;
    sqlite->checkpoint_at = SHORT_LOG_PAGES;
    sqlite->base.maintain_after = ROUND_US;
    sqlite3_wal_hook(sqlite->handle, note_commit, sqlite);
    measure(sqlite);
    g_autofree char *limit = g_strdup_printf("PRAGMA journal_size_limit = %d",
                                             LONG_LOG_PAGES / 4 * 5 * SQLITE_PAGE_BYTES);
    /* A commit that finds the file locked is retried; a checkpoint must never wait for a backup. */
    sqlite3_busy_timeout(sqlite->handle, 0);
    return sqlite_execute(sqlite, limit, error);
}

/* A reader may hold some of the log back; the next commit then tries again. */
static bool checkpoint_log(Sqlite *sqlite, int mode, GError **error)
{
    int pages = 0, checkpointed = 0;
    int result = sqlite3_wal_checkpoint_v2(sqlite->handle, NULL, mode, &pages, &checkpointed);
    if (result == SQLITE_OK && checkpointed == pages)
        sqlite->log_pages = 0;
    if (result == SQLITE_OK && mode == SQLITE_CHECKPOINT_TRUNCATE)
        sqlite->log_inherited = false;
    return result == SQLITE_BUSY || sqlite_ok(sqlite, result, error);
}

static bool count_spare_pages(Sqlite *sqlite, bool pressing, int64_t *spare, GError **error)
{
    int64_t unused = 0, all = 0;
    if (!database_numbers(&sqlite->base, "PRAGMA freelist_count", NO_VALUES, &unused, error) ||
        !database_numbers(&sqlite->base, "PRAGMA page_count", NO_VALUES, &all, error))
        return false;
    /* Shrinking moves pages, which is wasted on a backlog that is still draining. */
    if (pressing)
        *spare = unused - MIB_PAGES / 4;
    else
        *spare = unused > all / 4 * 3 ? unused - BUSY_SLACK_PAGES : 0;
    return true;
}

/* One short transaction, so that a batch never waits long. */
static bool shrink_a_little(Sqlite *sqlite, int64_t spare, GError **error)
{
    Database *database = &sqlite->base;
    int64_t until = g_get_monotonic_time() + SHRINK_STEP_US;
    bool ok = database->driver->begin(database, error);
    for (int64_t left = MIN(spare, 8 * MIB_PAGES); ok && left > 0; left -= 16) {
        ok = database_run(database, "PRAGMA incremental_vacuum(16)", NO_VALUES, error);
        if (g_get_monotonic_time() > until)
            break;
    }
    return database_finish(database, ok, error);
}

/* Moving bodies is worth it only for a good share of the file, unless the disk is short. */
static bool shrink_bodies(Sqlite *sqlite, bool idle, GError **error)
{
    Database *database = &sqlite->base;
    uint64_t unused = body_file_unused(database->bodies), all = body_file_size(database->bodies);
    bool wanted = database_space_lacking(database) > 0 ? unused > 0
                  : idle
                      ? unused > (sqlite->shrinking_bodies ? 0 : all / 4)
                      : unused > MAX(all / 4 * 3, (uint64_t)BUSY_SLACK_PAGES * SQLITE_PAGE_BYTES);
    sqlite->shrinking_bodies = false;
    return !wanted || body_file_shrink(database, &sqlite->shrinking_bodies, error);
}

static bool shrink(Sqlite *sqlite, bool idle, GError **error)
{
    if (!shrink_bodies(sqlite, idle, error))
        return false;
    int64_t spare;
    if (!count_spare_pages(sqlite, idle || database_space_lacking(&sqlite->base) > 0, &spare,
                           error))
        return false;
    sqlite->base.reclaimable =
        MAX(spare, 0) * SQLITE_PAGE_BYTES + (int64_t)body_file_unused(sqlite->base.bodies);
    bool was_shrinking = sqlite->shrinking;
    sqlite->shrinking = spare > 0 && !sqlite->base.damaged;
    if (sqlite->shrinking)
        return shrink_a_little(sqlite, spare, error);
    /* The file gets shorter only at a checkpoint. */
    return !was_shrinking ||
           checkpoint_log(sqlite, idle ? SQLITE_CHECKPOINT_TRUNCATE : SQLITE_CHECKPOINT_PASSIVE,
                          error);
}

static void spend_reserve(Sqlite *sqlite)
{
    if (!sqlite->base.found_full)
        return;
    if (ftruncate(sqlite->reserve_fd, 0) == 0)
        sqlite->has_reserve = false;
    sqlite->base.usable = -1;
}

/* A checkpoint makes the file as long as the log says, and that must fit in the reserve with room
 * to spare: until then, every commit needs new space. */
static bool limit_growth(Sqlite *sqlite, GError **error)
{
    int64_t pages = 0;
    if (!database_numbers(&sqlite->base, "PRAGMA page_count", NO_VALUES, &pages, error))
        return false;
    sqlite->file_pages = pages;
    return pending_growth(sqlite) / SQLITE_PAGE_BYTES < sqlite->growth_limit ||
           checkpoint_log(sqlite, SQLITE_CHECKPOINT_PASSIVE, error);
}

static bool run_maintenance(Sqlite *sqlite, bool quiet, GError **error)
{
    /* If the last process stopped on a failed sync, its log may be in the kernel's cache alone,
     * marked clean. Commits added behind that would not survive a power cut. */
    if (sqlite->log_inherited && !checkpoint_log(sqlite, SQLITE_CHECKPOINT_TRUNCATE, error))
        return false;

    bool pressed = database_space_lacking(&sqlite->base) > 0;
    int64_t now = g_get_monotonic_time();
    bool due = quiet || pressed || now >= sqlite->next_round;
    if (due)
        sqlite->next_round = now + ROUND_US;
    sqlite->quiet_rounds = quiet ? MIN(sqlite->quiet_rounds + 1, IDLE_ROUNDS) : 0;
    if (due && !shrink(sqlite, sqlite->quiet_rounds == IDLE_ROUNDS, error))
        return false;
    if (sqlite->log_pages >= (pressed ? 1 : sqlite->checkpoint_at) &&
        !checkpoint_log(sqlite, SQLITE_CHECKPOINT_PASSIVE, error))
        return false;
    /* A long log keeps its space, which could be all that stops producers from resuming. */
    if (pressed && log_size(sqlite) > (uint64_t)SHORT_LOG_PAGES * SQLITE_PAGE_BYTES &&
        !checkpoint_log(sqlite, SQLITE_CHECKPOINT_TRUNCATE, error))
        return false;
    if (!due && abs(sqlite->log_pages - sqlite->measured_pages) < MIB_PAGES &&
        body_file_size(sqlite->base.bodies) == sqlite->measured_bodies &&
        sqlite->base.usable >= 2 * sqlite->base.wanted_free)
        return true;
    if (!limit_growth(sqlite, error))
        return false;
    measure(sqlite);
    return true;
}

/* Housekeeping that a full disk prevents can wait; commits may still fit. */
static bool tolerate_full_disk(Sqlite *sqlite, GError *problem, GError **error)
{
    if (sqlite->base.fault != FAULT_PASSING) {
        g_propagate_error(error, problem);
        return false;
    }
    g_error_free(problem);
    spend_reserve(sqlite);
    return true;
}

bool sqlite_space_maintain(Database *database, bool quiet, GError **error)
{
    Sqlite *sqlite = (Sqlite *)database;
    GError *problem = NULL;
    database->maintain_after = ROUND_US;
    if (quiet && !sqlite_check_in_place(sqlite, error))
        return false;
    if (!sqlite->may_checkpoint) /* The store is left untouched until it has loaded. */
        return true;
    if (!run_maintenance(sqlite, quiet, &problem))
        return tolerate_full_disk(sqlite, problem, error);
    if (quiet && (sqlite->shrinking || sqlite->shrinking_bodies))
        database->maintain_after = 0;
    return true;
}

bool sqlite_space_recover(Database *database, bool *committed, GError **error)
{
    Sqlite *sqlite = (Sqlite *)database;
    GError *problem = NULL;
    *committed = false;
    spend_reserve(sqlite);
    /* After a checkpoint, the log is written again from its start and needs no new space. */
    return checkpoint_log(sqlite, SQLITE_CHECKPOINT_PASSIVE, &problem) ||
           tolerate_full_disk(sqlite, problem, error);
}
