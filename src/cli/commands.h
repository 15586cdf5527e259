/* Each command takes its own arguments, with argv[0] set to "memtick NAME", and returns the exit code. */
#pragma once

/* For commands that read a file; those that run a program use the codes in engine/supervisor/run.h. */
enum { EXIT_BAD_FILE = 1, EXIT_BAD_USAGE = 2 };
int command_dump(int argc, char **argv);
int command_export(int argc, char **argv);
int command_heap(int argc, char **argv);
int command_info(int argc, char **argv);
int command_prepare(int argc, char **argv);
int command_record(int argc, char **argv);
int command_report(int argc, char **argv);
int command_rewrite(int argc, char **argv);
int command_sim(int argc, char **argv);
int command_window(int argc, char **argv);
int command_store(int argc, char **argv);

/* Turns `memtick --attach ...` into the arguments of the tool that it names. */
char **attach_command(int *argc, char **argv);

/* The one export that needs the simulator. Prints its own errors, and ends as a command does. */
int export_callgrind(const char *trace, const char *output);
int command_check(int argc, char **argv);
int command_valgrind(int argc, char **argv); /* that, with Valgrind's defaults and manners */

/* If the program is a rewritten file, it exits with this code once the run is closed. */
void fail_attached_program(int exit_code);
