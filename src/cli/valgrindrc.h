/* The flags that Valgrind's users keep outside the command line. */
#pragma once

/* The arguments, NULL too, with the flags of ~/.valgrindrc, $VALGRIND_OPTS and ./.valgrindrc after argv[0].
 * An stb_ds array that lasts as long as the process. */
char **with_valgrind_defaults(int argc, char **argv);
