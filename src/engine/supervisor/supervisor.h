/* The state of a run, shared by the parts of the supervisor. All of it belongs to the thread in
 * run_execute(). */
#pragma once

#include "abi/session.h"
#include "engine/supervisor/modules.h"
#include "engine/supervisor/program.h"
#include "native/clock.h"

#include <pthread.h>
#include <signal.h>

struct space {
    uint32_t number, users, pid;
    int32_t *modules; /* an stb_ds array: all that it has ever loaded */
    int32_t *loaded;  /* likewise: those that it has now, as often as it has them */
};

struct process {
    uint32_t pid;
    int pidfd; /* -1 if it is not watched */
    bool has_foreign_pid, is_leaving;
    int wait_status;
};

/* Pieces of one chunk that the sink still has, plus one while more may come. */
struct hold {
    struct connection *connection;
    uint32_t count;
};

/* The supervisor's side of a channel. */
struct connection {
    struct channel *channel;
    uint32_t number, slot_count;
    enum { CONNECTION_FREE, CONNECTION_RESERVED, CONNECTION_ACTIVE } state;
    uint32_t thread, tid, creator;
    struct process *process; /* while reserved, this and the space are the creator's */
    struct space *space;
    uint32_t sequence, taken; /* the first chunk and byte that have not been sent */
    uint64_t last_tsc;
    struct hold holds[CHUNK_LIMIT];
};

struct segment {
    int id;
    void *address;
};

struct run {
    struct run_options options;
    pthread_t signal_thread;
    bool has_signal_thread, is_abandoned;
    struct program program;
    const struct attachment *attachment; /* NULL if the supervisor starts the program */
    char *runtime;
    struct modules modules;
    struct sink *sink;

    struct session *session;
    struct segment *segments; /* the session's comes first; this and the other arrays are stb_ds arrays */
    struct connection **connections, **free_connections;
    struct process **processes; /* until their end has been sent */
    int process_watch;          /* an epoll set of pidfds */
    uint32_t thread_count, space_count, unit_count;
    uint64_t blocks_translated, watermark;
    uint32_t busy_thread,
        shared_for; /* of the last full chunk; for how many more, others count as busy too */
    unsigned busy_core;
    bool has_reported_unmapped;
    char **notices;                                 /* those already given */
    bool *function_seen, *pattern_seen, *pool_seen; /* for each --only-in, --module and --pool */

    sigset_t inherited_mask;
    pid_t first_process;
    bool had_children; /* before the run */
    /* Shared with the thread that waits for signals. */
    _Atomic bool first_has_ended, child_has_changed;
    _Atomic int signal_to_spread;
    _Atomic uint64_t rounds_served;
};

struct supervisor_tool {
    uint32_t logging_mode, other_mode; /* enum mode; the first is 0 if the tool logs no accesses */
    void (*add_hooks)(struct run *run, struct module *module);
    struct layout_choices (*before_exec)(void); /* of the first process; or NULL */
};

extern const struct supervisor_tool supervisor_tools[TOOL_COUNT];

static inline void send_record(struct run *run, struct record record) {
    run->sink->record(run->sink, &record);
}

/* run.c. Readies the first channel for the runtime, and gives the path to run that by. */
void prepare_handoff(struct run *run, char path[HANDOFF_PREFIX + PATH_LIMIT]);

/* session.c */
bool open_session(struct run *run, struct error *error);
void close_session(struct run *run);
struct connection *reserve_connection(struct run *run, struct error *error);
void free_connection(struct run *run, struct connection *connection);
void grant_session(struct run *run, uint32_t user);
void wake(uint32_t *word);
void ring_doorbell(struct session *session);

/* attach.c */
bool take_attachment(struct run *run); /* if there is one */
void invite_program(struct run *run);
bool attached_processes_remain(struct run *run);
void let_process_leave(struct run *run, struct connection *connection);
void report_native_threads(struct run *run, struct connection *connection);

/* pieces.c */
void drain_bindings(struct run *run);
void take_chunks(struct run *run, struct connection *connection);
void take_last_piece(struct run *run, struct connection *connection);
void send_watermark(struct run *run);

/* tasks.c */
void reserve_for_child(struct run *run, struct connection *parent);
void release_connection(struct run *run, struct connection *connection);
void begin_thread(struct run *run, struct connection *connection);
void end_thread(struct run *run, struct connection *connection);
void note_wait_status(struct run *run, uint32_t pid, int wait_status);
void notice_deaths(struct run *run);
void notice_departures(struct run *run); /* of processes that have become an untraced program */
void end_all_tasks(struct run *run);

/* requests.c */
void serve_connection(struct run *run, struct connection *connection);

/* code.c */
void load_module(struct run *run, struct connection *connection);
void unload_module(struct run *run, struct connection *connection);
void expect_patch(struct run *run, struct connection *connection);
/* As a space lets go of the module. */
void report_if_rewritten(struct run *run, uint32_t pid, int32_t module);
void open_image(struct run *run, struct connection *connection);
void report_unstored(struct run *run, struct connection *connection);
void translate_stored(struct run *run, struct connection *connection);
void translate_anonymous(struct run *run, struct connection *connection);

/* debug_files.c */
void use_debug_symbols(struct module *module); /* if it has none of its own; before any is looked for */
void find_frame_rule(struct run *run, struct connection *connection);

/* check.c */
struct layout_choices make_room_for_checker(void);
void add_check_hooks(struct run *run, struct module *module);
void serve_check(struct run *run, struct connection *connection);

/* hooks.c */
struct hook *add_module_hook(struct module *module, struct hook hook); /* or gives the one that is there */
bool hook_function(struct module *module, const char *name, enum hook_kind kind,
                   uint64_t argument); /* if found */
void inspect_module(struct run *run, struct module *module);
void report_unmatched(struct run *run);

/* notices.c */
void notify(struct run *run, const char *format, ...) __attribute__((format(printf, 2, 3)));
void report_gap(struct run *run, uint32_t pid, uint32_t tid, enum gap kind, const char *subject);

/* signals.c */
void block_all_signals(void);
bool start_signal_thread(struct run *run, pthread_t *thread, struct error *error);
void stop_signal_thread(pthread_t thread);

/* A mailbox's text, which the traced process could have left unterminated. */
static inline char *mailbox_text(struct connection *connection) {
    connection->channel->mailbox.bytes[2 * PATH_LIMIT] = '\0';
    return (char *)connection->channel->mailbox.bytes;
}
