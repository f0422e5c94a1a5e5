/* tests/powercut: crashes the model and its SQLite store over and over, and checks with a ledger
 * that the store opens each time and has kept its promises. */
#include "folder.h"
#include "life.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { CUTS_PER_STORE = 10 };

static int cuts = 1000, seed = 1;
static gboolean kill_everywhere;
static char *ignore_syncs;

static char *folder;
static Ledger *ledger;

static void wipe(void)
{
    folder_empty(folder);
    folder_forget(folder);
    memset(ledger, 0, sizeof *ledger);
}

static void remove_folder(void)
{
    wipe();
    rmdir(folder);
}

/* Returns whether the planned fault happened. */
static bool live(Life life)
{
    life.folder = folder;
    life.disk.ignore_syncs = ignore_syncs;
    pid_t child = fork();
    g_assert(child >= 0);
    if (child == 0)
        life_run(&life, ledger);
    int status;
    waitpid(child, &status, 0);
    bool struck = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
    if (!struck && status != 0) {
        fprintf(stderr, "failed with --seed %d, in the life seeded %u (wait status %#x)\n", seed,
                life.disk.seed, (unsigned)status);
        remove_folder();
        _exit(1);
    }
    return struck;
}

/* Returns how many messages the store has seen. */
static unsigned verify_and_wipe(void)
{
    live((Life){.closes = true});
    unsigned messages = ledger->messages;
    wipe();
    return messages;
}

static void cut_at_random(void)
{
    g_autoptr(GRand) random = g_rand_new_with_seed((guint32)seed);
    unsigned struck[DISK_FAULTS] = {0}, messages = 0;
    for (int done = 0; done < cuts;) {
        int pick = g_rand_int_range(random, 0, 10);
        Life life = {.disk.fault = pick < DISK_FAULTS ? (DiskFault)pick : DISK_POWER_CUT};
        life.disk.seed = g_rand_int(random);
        life.cramped = g_rand_boolean(random);
        life.closes = g_rand_boolean(random);
        life.rounds = (unsigned)g_rand_int_range(random, 1, 25);
        life.disk.at = (unsigned)g_rand_int_range(random, 1, life.cramped ? 400 : 100);
        if (!live(life))
            continue;
        struck[life.disk.fault]++;
        /* The power goes after a failed write or a full disk as well, but not after a kill. */
        if (life.disk.fault != DISK_KILL && (++done % CUTS_PER_STORE == 0 || done == cuts))
            messages += verify_and_wipe();
    }
    printf("%d power cuts (%u after a failed write or sync, %u after a full disk) and %u kills:"
           " %u messages, none lost, repeated or changed\n",
           cuts, struck[DISK_ERROR], struck[DISK_FULL], struck[DISK_KILL], messages);
}

static void kill_at_each_operation(void)
{
    Life life = {.disk = {DISK_KILL, .at = 1, .seed = (guint32)seed}, .rounds = 8};
    for (; live(life); life.disk.at++)
        verify_and_wipe();
    printf("killed at each of %u writes and syncs: every transaction whole or absent\n",
           life.disk.at - 1);
}

int main(int argc, char **argv)
{
    const GOptionEntry entries[] = {
        {"cuts", 0, 0, G_OPTION_ARG_INT, &cuts, "How many power cuts (1000)", "N"},
        {"seed", 0, 0, G_OPTION_ARG_INT, &seed, "Chooses the work and the faults (1)", "N"},
        {"ignore-syncs", 0, 0, G_OPTION_ARG_STRING, &ignore_syncs,
         "Make the syncs of this do nothing, which must make the test fail", "wal|bodies|folder"},
        {"kill-everywhere", 0, 0, G_OPTION_ARG_NONE, &kill_everywhere,
         "Instead, kill one short run at each write and sync in turn", NULL},
        {0},
    };
    g_autoptr(GOptionContext) parser = g_option_context_new(NULL);
    g_option_context_add_main_entries(parser, entries, NULL);
    GError *error = NULL;
    if (!g_option_context_parse(parser, &argc, &argv, &error) ||
        (folder = g_dir_make_tmp("busbridge-powercut-XXXXXX", &error)) == NULL)
        finding("%s", error->message);
    ledger = mmap(NULL, sizeof *ledger, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    g_assert(ledger != MAP_FAILED);

    if (kill_everywhere)
        kill_at_each_operation();
    else
        cut_at_random();
    remove_folder();
    return 0;
}
