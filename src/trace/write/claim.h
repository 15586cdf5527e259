/*
 * A rewritten program's supervisor is nobody's child, so after a crash nobody waits for it to close the
 * trace. It therefore locks the file, from the byte whose number is the program's process id, and readers
 * wait instead.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Lasts until the descriptor is closed. False if the file is another program's, which is still running. */
bool claim_trace(int fd, pid_t program);

/* Waits, within reason, for a supervisor whose program has ended. */
void await_trace(int fd);
