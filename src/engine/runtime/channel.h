/* A thread's link to the supervisor. */
#pragma once

#include "engine/runtime/runtime.h"

bool attach_session(int32_t id);

/* `asker` is a thread with a working channel, or NULL. */
struct channel *attach_channel(struct thread *asker, uint32_t number);

void ring_supervisor(const struct thread *thread);

/* Sleeps while the word is `value`. False, and the thread's group is detached, if the supervisor has died. */
bool wait_for_supervisor(struct thread *thread, uint32_t *word, uint32_t value);

/* Sends the request in the thread's mailbox and waits for the reply, logging the stall. False as above. */
bool ask_supervisor(struct thread *thread, enum request request);

void begin_channel(struct thread *thread, enum beginning how, bool joins_process);
void end_channel(struct thread *thread);
void send_binding(struct thread *thread, struct binding binding);
void report_gap(struct thread *thread, enum gap kind, uint64_t address);
void report_wait_status(struct thread *thread, int wait_status);

/* Lets a process that has changed its user attach segments. */
void claim_session(struct thread *thread);
