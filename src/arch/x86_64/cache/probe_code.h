/* What the files that generate probes share. */
#pragma once

#include "analysis/cache/encoder.h"
#include "analysis/cache/probes.h"
#include "arch/x86_64/trace/backend.h"

#define CORE RBX
#define TICK RBP
#define HINT_BITS RDI /* see HINT_BITS_CONTROL */
#define ACCESSES R15

enum { LINE = 64, SMALL_PAGE = 4096 };

static inline void emit_page_touch(struct buffer *out, struct location hint_of_page) {
    emit(out, LOAD, RAX, hint_of_page);
    emit(out, STORE, TICK, indexed(CORE, RAX, 2, 0));
}

/* ---- probes.c ---- */

/* Copies them to where the stubs have got to. */
const struct probe *keep_probes(struct buffer *stubs, const void *list, size_t size);

/* The stub has put the address in RAX. It comes back to where the main code has got to. */
void end_stub(struct emitters *out, const uint8_t *exit, const struct probe *kept);

/* ---- probe_fetches.c ---- */

bool needs_fetch_on_arrival(struct plugin *plugin, const struct chain *chain, const struct fragment *source);
void emit_fetch_on_arrival(struct plugin *plugin, struct emitters *out, const struct chain *chain);
void emit_fetches(struct probes *probes, struct emitters *out, const struct fragment *fragment,
                  const struct chain *chain);

/* ---- probe_keys.c ---- */

void emit_key_checks(struct plugin *plugin, struct emitters *out, const struct access_run *run);
