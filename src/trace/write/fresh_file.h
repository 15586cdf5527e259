/*
 * Opens a file to be written from its start. Truncating last run's large trace would make the program wait
 * for its pages to be freed, and on ext4 make the close wait for the new ones to be allocated. So where
 * nobody can tell the difference, a new file takes its name, and the old one is let go on another thread.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>

/* A trace holds the program's arguments, which may be secret. */
enum { TRACE_MODE = 0600 };

struct fresh_file {
    int old_fd;
    pthread_t disposer;
    bool is_disposing;
};

/* Returns the descriptor, or -1 and sets errno: to EBUSY if it is being written already. */
int fresh_file_open(struct fresh_file *file, const char *path);
void fresh_file_wait(struct fresh_file *file);
