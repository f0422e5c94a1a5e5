/* bridge/main.c: the busbridge program. */
#include "bridge/cli/command.h"
#include <signal.h>

int main(int argc, char **argv)
{
    /* A peer that goes away is an error from write, not the end of the process. */
    signal(SIGPIPE, SIG_IGN);
    return command_main(argv);
}
