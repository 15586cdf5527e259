#include "format/container.h"

#include "format/log.h"
#include "native/hash.h"

#include <string.h>

uint64_t trace_checksum(const void *bytes, size_t size) {
    return XXH3_64bits(bytes, size);
}

static uint64_t header_checksum(const struct chunk_header *header) {
    return trace_checksum(header, offsetof(struct chunk_header, header_checksum));
}

void chunk_header_seal(struct chunk_header *header) {
    memcpy(header->magic, CHUNK_MAGIC, sizeof header->magic);
    header->header_checksum = header_checksum(header);
}

bool chunk_header_is_sound(const struct chunk_header *header) {
    uint32_t limit = header->kind == CHUNK_LOG ? LOG_PIECE_LIMIT : CHUNK_SIZE_LIMIT;
    return memcmp(header->magic, CHUNK_MAGIC, sizeof header->magic) == 0 &&
           header->header_checksum == header_checksum(header) && header->size <= limit &&
           header->stored_size <= header->size;
}
