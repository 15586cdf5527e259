/* Any request gets a reply that fits in a packet, and that has none of the protocol's own marks. */
#include "engine/runtime/check/gdb_protocol.h"

#include <stdlib.h>
#include <string.h>

static uint8_t memory[PACKET_LIMIT];

static uint32_t thread_at(size_t index) {
    return index < 2000 ? (uint32_t)index + 1 : 0;
}

static size_t registers(uint32_t thread, uint8_t *bytes) {
    memset(bytes, 1, PACKET_LIMIT / 2);
    return thread == 1 ? PACKET_LIMIT / 2 : 0;
}

static bool read_byte(uint64_t address, uint8_t *byte) {
    *byte = memory[address % sizeof memory];
    return address < sizeof memory;
}

static bool write_byte(uint64_t address, uint8_t byte) {
    memory[address % sizeof memory] = byte;
    return address < sizeof memory;
}

static bool is_loader(uint64_t address) {
    return address % 2;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct packet request, reply;
    struct debugged_process process = {1,         1,         5,         "/a#$}*b",  memory,   sizeof memory,
                                       thread_at, registers, read_byte, write_byte, is_loader};
    memset(memory, '$', sizeof memory);
    request.size = size < PACKET_LIMIT ? size : PACKET_LIMIT;
    memcpy(request.text, data, request.size);
    request.text[request.size] = '\0';
    answer_packet(&process, &request, &reply);
    if (reply.size > PACKET_LIMIT || memchr(reply.text, '$', reply.size) ||
        memchr(reply.text, '#', reply.size))
        abort();
    return 0;
}
