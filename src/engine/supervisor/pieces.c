/* Passes the threads' logs to the sink, unread, after whatever is needed to decode them. */
#include "engine/supervisor/supervisor.h"

#include <stb_ds.h>
#include <string.h>

enum { SMALLEST_PIECE = 1 + sizeof(struct log_sync) + STAMP_SIZE };

/* Pieces are released from the sink's threads. */
static pthread_mutex_t hold_lock = PTHREAD_MUTEX_INITIALIZER;

static void wake_if_free(const struct connection *connection, uint32_t slots) {
    struct channel *channel = connection->channel;
    uint32_t busy = (uint32_t)__builtin_popcountll(__atomic_load_n(&channel->busy_slots, __ATOMIC_SEQ_CST));
    if (busy + slots <= connection->slot_count &&
        __atomic_exchange_n(&channel->waits_for_slot, 0, __ATOMIC_SEQ_CST))
        wake(&channel->waits_for_slot);
}

static void free_slot(const struct connection *connection, size_t slot) {
    __atomic_fetch_and(&connection->channel->busy_slots, ~(UINT64_C(1) << slot), __ATOMIC_SEQ_CST);
    wake_if_free(connection, chunk_batch(connection->slot_count));
}

static void add_hold(struct connection *connection, uint32_t slot) {
    pthread_mutex_lock(&hold_lock);
    connection->holds[slot].connection = connection;
    connection->holds[slot].count++;
    pthread_mutex_unlock(&hold_lock);
}

static void drop_hold(void *owner) {
    struct hold *hold = owner;
    pthread_mutex_lock(&hold_lock);
    if (--hold->count == 0)
        free_slot(hold->connection, (size_t)(hold - hold->connection->holds));
    pthread_mutex_unlock(&hold_lock);
}

/* The unit's number in the trace, after sending its descriptor if this is its first use. */
static bool number_unit(struct run *run, struct binding binding, uint32_t *number) {
    *number = binding.unit;
    struct module_image *image = image_numbered(&run->modules, binding.image);
    if (!image)
        return binding.image < 0 && binding.unit < run->unit_count;
    uint64_t known = int_map_get(&image->trace_units, binding.unit);
    *number = known ? (uint32_t)known - 1 : run->unit_count;
    if (known)
        return true;
    const struct unit_header *unit = image_unit(image->image, binding.unit);
    if (!unit)
        return false;
    int_map_put(&image->trace_units, binding.unit, ++run->unit_count);
    send_record(run, (struct record){RECORD_UNIT, .unit = {*number, unit_part(unit, unit->descriptor),
                                                           unit->descriptor_size}});
    return true;
}

static void drain_connection(struct run *run, struct connection *connection) {
    struct channel *channel = connection->channel;
    uint32_t written = __atomic_load_n(&channel->bindings_written, __ATOMIC_ACQUIRE),
             read = channel->bindings_read;
    for (; read != written && written - read <= BINDING_RING; read++) {
        struct binding binding = channel->bindings[read % BINDING_RING];
        uint32_t unit;
        if (number_unit(run, binding, &unit))
            send_record(run, (struct record){RECORD_BINDING, .binding = {connection->space->number, unit,
                                                                         binding.first_entry, binding.bias}});
    }
    __atomic_store_n(&channel->bindings_read, written, __ATOMIC_RELEASE);
}

/* Every channel's, since a thread runs units that others have bound. */
void drain_bindings(struct run *run) {
    for (size_t word = 0; word * 64 < arrlenu(run->connections); word++) {
        for (uint64_t bits = __atomic_exchange_n(&run->session->binding[word], 0, __ATOMIC_SEQ_CST); bits;
             bits &= bits - 1) {
            size_t number = word * 64 + (size_t)__builtin_ctzll(bits);
            if (number < arrlenu(run->connections) && run->connections[number]->state == CONNECTION_ACTIVE)
                drain_connection(run, run->connections[number]);
        }
    }
}

static uint32_t current_slot(const struct connection *connection) {
    return connection->channel->chunks[connection->sequence % CHUNK_LIMIT].slot % connection->slot_count;
}

static void note_full_chunk(struct run *run, const struct connection *connection, const struct piece *piece) {
    struct log_sync sync;
    memcpy(&sync, piece->bytes + 1, sizeof sync);
    if (run->busy_thread && run->busy_thread != connection->thread)
        run->shared_for = 2 * CHUNKS;
    else if (run->shared_for)
        run->shared_for--;
    run->busy_thread = connection->thread;
    run->busy_core = run->shared_for ? 0 : sync.cpu + 1;
}

/* Sends the current chunk from where the last piece ended. */
static void send_piece(struct run *run, struct connection *connection, uint32_t slot, uint32_t end) {
    if (end <= connection->taken)
        return;
    struct piece piece = {connection->thread, .bytes = &connection->channel->slots[slot][connection->taken],
                          .size = end - connection->taken, .release = drop_hold,
                          .owner = &connection->holds[slot]};
    if (connection->taken == 0)
        add_hold(connection, slot);
    connection->taken = end;
    if (end > CHUNK_SIZE || piece.size < SMALLEST_PIECE || piece.bytes[0] != LOG_SYNC ||
        piece.bytes[piece.size - STAMP_SIZE] != LOG_STAMP) {
        report_gap(run, connection->process->pid, connection->tid, GAP_OVERWRITTEN, "a piece of log");
        return;
    }
    memcpy(&piece.first_tsc, piece.bytes + 1, sizeof piece.first_tsc);
    memcpy(&piece.last_tsc, piece.bytes + piece.size - sizeof piece.last_tsc, sizeof piece.last_tsc);
    connection->last_tsc = piece.last_tsc;
    if (end > CHUNK_SIZE / 2)
        note_full_chunk(run, connection, &piece);
    piece.busy_core = run->busy_core;
    drain_bindings(run);
    add_hold(connection, slot);
    if (run->sink->piece(run->sink, &piece) != SINK_OPEN)
        __atomic_store_n(&run->session->stopped, 1, __ATOMIC_RELAXED);
}

static void finish_chunk(struct run *run, struct connection *connection, uint32_t end) {
    uint32_t slot = current_slot(connection);
    send_piece(run, connection, slot, end);
    if (connection->taken)
        drop_hold(&connection->holds[slot]);
    connection->taken = 0;
    connection->sequence++;
}

void take_chunks(struct run *run, struct connection *connection) {
    uint32_t submitted = __atomic_load_n(&connection->channel->submitted, __ATOMIC_ACQUIRE);
    while (connection->sequence != submitted && submitted - connection->sequence <= connection->slot_count)
        finish_chunk(run, connection, connection->channel->chunks[connection->sequence % CHUNK_LIMIT].size);
}

static uint32_t offset_in_current_chunk(const struct connection *connection, log_position position) {
    return position >> 32 == connection->sequence ? (uint32_t)position : 0;
}

void take_last_piece(struct run *run, struct connection *connection) {
    struct channel *channel = connection->channel;
    take_chunks(run, connection);
    drain_bindings(run);
    finish_chunk(run, connection, offset_in_current_chunk(connection, channel->published));
    pthread_mutex_lock(&hold_lock);
    for (uint32_t slot = 0; slot < connection->slot_count; slot++)
        if (!connection->holds[slot].count)
            free_slot(connection, slot);
    pthread_mutex_unlock(&hold_lock);
    connection->sequence = channel->submitted = 0;
    channel->published = channel->cut = 0;
}

void send_watermark(struct run *run) {
    uint64_t watermark = read_clock_in_order();
    for (size_t i = 0; i < arrlenu(run->connections); i++) {
        struct connection *connection = run->connections[i];
        if (connection->state != CONNECTION_ACTIVE)
            continue;
        __atomic_store_n(connection->channel->quiet_cursor, 0, __ATOMIC_RELAXED);
        wake_if_free(connection, 1); /* the sink may be keeping the rest until it has more */
        bool parked = __atomic_load_n(&connection->channel->parked, __ATOMIC_ACQUIRE);
        log_position cut = __atomic_load_n(&connection->channel->cut, __ATOMIC_ACQUIRE);
        take_chunks(run, connection);
        send_piece(run, connection, current_slot(connection), offset_in_current_chunk(connection, cut));
        if (!parked && connection->last_tsc < watermark)
            watermark = connection->last_tsc;
    }
    if (watermark > run->watermark)
        send_record(run, (struct record){RECORD_WATERMARK, .tsc = run->watermark = watermark});
}
