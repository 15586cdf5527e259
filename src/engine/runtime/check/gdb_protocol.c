#include "engine/runtime/check/gdb_protocol.h"

#include "base/numbers.h"
#include "base/text.h"

static void put_text(struct packet *packet, const char *text) {
    while (*text && packet->size < PACKET_LIMIT)
        packet->text[packet->size++] = *text++;
}

static void put_hex(struct packet *packet, uint64_t number, unsigned digits) {
    while (digits--)
        put_text(packet, (char[2]){"0123456789abcdef"[number >> 4 * digits & 15]});
}

/* Reads up to `limit` digits. */
static uint64_t scan_hex(const char **text, unsigned limit) {
    uint64_t number = 0;
    for (; limit-- && ((**text >= '0' && **text <= '9') || (**text >= 'a' && **text <= 'f')); ++*text)
        number = number << 4 | (unsigned)(**text <= '9' ? **text - '0' : **text - 'a' + 10);
    return number;
}

/* Passes over the separator that follows it too. */
static uint64_t scan_field(const char **text) {
    uint64_t number = scan_hex(text, 16);
    *text += **text != '\0';
    return number;
}

void describe_stop(const struct debugged_process *process, struct packet *packet) {
    packet->size = 0;
    put_text(packet, "T");
    put_hex(packet, (uint64_t)process->signal, 2);
    put_text(packet, "thread:");
    put_hex(packet, process->stopped_thread, 8);
    put_text(packet, ";");
}

void describe_exit(unsigned status, struct packet *packet) {
    packet->size = 0;
    put_text(packet, "W");
    put_hex(packet, status, 2);
}

static void put_registers(const struct debugged_process *process, struct packet *reply) {
    uint8_t bytes[PACKET_LIMIT / 2];
    size_t size = process->registers(process->chosen_thread, bytes);
    for (size_t i = 0; i < size; i++)
        put_hex(reply, bytes[i], 2);
    put_text(reply, size ? "" : "E01");
}

static void read_memory(const struct debugged_process *process, const char *text, struct packet *reply) {
    uint64_t address = scan_field(&text), size = lesser(scan_field(&text), PACKET_LIMIT / 2);
    for (uint8_t byte; size-- && process->read_byte(address++, &byte);)
        put_hex(reply, byte, 2);
    put_text(reply, reply->size ? "" : "E01");
}

static void write_memory(const struct debugged_process *process, const char *text, struct packet *reply) {
    uint64_t address = scan_field(&text), size = scan_field(&text);
    for (const char *before = text; size; size--, before = text) {
        uint8_t byte = (uint8_t)scan_hex(&text, 2);
        if (text != before + 2 || !process->write_byte(address++, byte))
            break;
    }
    put_text(reply, size ? "E01" : "OK");
}

static void put_object(const uint8_t *bytes, size_t size, const char *range, struct packet *reply) {
    uint64_t start = lesser(scan_field(&range), size);
    uint64_t end = start + lesser(lesser(scan_field(&range), PACKET_LIMIT / 2 - 1), size - start);
    put_text(reply, end < size ? "m" : "l");
    for (const uint8_t *byte = bytes + start; byte < bytes + end; byte++) {
        bool is_special = *byte == '#' || *byte == '$' || *byte == '}' || *byte == '*';
        put_text(reply, is_special ? "}" : "");
        reply->text[reply->size++] = (char)(is_special ? *byte ^ 0x20 : *byte);
    }
}

static void put_threads(const struct debugged_process *process, struct packet *reply) {
    for (size_t i = 0; process->thread_at(i) && reply->size + 9 <= PACKET_LIMIT; i++) {
        put_text(reply, i == 0 ? "m" : ",");
        put_hex(reply, process->thread_at(i), 8);
    }
}

static void answer_query(const struct debugged_process *process, const char *text, struct packet *reply) {
    const char *rest;
    if (starts_with(text, "qSupported")) {
        put_text(reply, "PacketSize=2000;qXfer:auxv:read+;qXfer:exec-file:read+");
    } else if ((rest = after_prefix(text, "qXfer:auxv:read::"))) {
        put_object(process->auxiliary, process->auxiliary_size, rest, reply);
    } else if ((rest = after_prefix(text, "qXfer:exec-file:read:"))) {
        scan_field(&rest);
        put_object((const uint8_t *)process->program, __builtin_strlen(process->program), rest, reply);
    } else if (starts_with(text, "qfThreadInfo")) {
        put_threads(process, reply);
    } else if (starts_with(text, "qsThreadInfo")) {
        put_text(reply, "l");
    } else if (starts_with(text, "qAttached")) {
        put_text(reply, "1");
    }
}

/* An empty reply means that the request is not known. gdb's own breakpoints in the loader only tell it of new
 * libraries, which it also looks for at each stop. Any other could never be met, and so is refused. */
enum debugger_wish answer_packet(struct debugged_process *process, const struct packet *request,
                                 struct packet *reply) {
    const char *rest = request->text + (*request->text != '\0');
    reply->size = 0;
    switch (*request->text) {
    case '?':
        describe_stop(process, reply);
        break;
    case 'g':
        put_registers(process, reply);
        break;
    case 'm':
        read_memory(process, rest, reply);
        break;
    case 'M':
        write_memory(process, rest, reply);
        break;
    case 'q':
        answer_query(process, request->text, reply);
        break;
    case 'H':
        if (*rest++ == 'g')
            process->chosen_thread = (uint32_t)scan_field(&rest) ?: process->stopped_thread;
        /* fall through */
    case 'T':
        put_text(reply, "OK");
        break;
    case 'Z':
    case 'z':
        put_text(reply, scan_field(&rest) == 0 && process->is_loader(scan_field(&rest)) ? "OK" : "E01");
        break;
    case 'G':
    case 'P':
    case 's':
    case 'S':
        put_text(reply, "E01");
        break;
    case 'c':
    case 'C':
        return WISH_TO_GO_ON;
    case 'D':
        put_text(reply, "OK");
        return WISH_TO_DETACH;
    case 'k':
        return WISH_TO_KILL;
    default:
        break;
    }
    return WISH_TO_STAY;
}
