/* Answers the packets of gdb's remote protocol, for a process that is stopped and can only go on. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { PACKET_LIMIT = 8192 };

struct debugged_process {
    uint32_t stopped_thread, chosen_thread;
    int signal;
    const char *program;
    const uint8_t *auxiliary;
    size_t auxiliary_size;
    uint32_t (*thread_at)(size_t index);                  /* 0 past the last */
    size_t (*registers)(uint32_t thread, uint8_t *bytes); /* up to PACKET_LIMIT / 2; none if it is gone */
    bool (*read_byte)(uint64_t address, uint8_t *byte);
    bool (*write_byte)(uint64_t address, uint8_t byte);
    bool (*is_loader)(uint64_t address);
};

enum debugger_wish { WISH_TO_STAY, WISH_TO_GO_ON, WISH_TO_DETACH, WISH_TO_KILL };

struct packet {
    char text[PACKET_LIMIT + 1]; /* between the dollar sign and the checksum; a request ends with a NUL */
    size_t size;
};

enum debugger_wish answer_packet(struct debugged_process *process, const struct packet *request,
                                 struct packet *reply);

/* What the process says of itself when it has stopped, or is about to exit. */
void describe_stop(const struct debugged_process *process, struct packet *packet);
void describe_exit(unsigned status, struct packet *packet);
