/* What the files that generate probes share. */
#pragma once

#include "sim/patterns.h"
#include "sim/probes.h"

#define CORE RBX
#define TICK RBP
#define HINT_BITS RDI
#define ACCESSES R15

enum { LINE = 64, SMALL_PAGE = 4096 };

/* With the hint in RCX. */
static inline struct operand key_for(enum request_kind kind) {
    return indexed(CORE, RCX, 3, (int32_t)((kind - REQUEST_READ) * sizeof((struct core *)0)->keys[0]));
}

/* With the hint in RCX. */
static inline void emit_ranking(struct emitter *out, bool ranks_page) {
    enum { TO_PAGES = offsetof(struct core, pages) - offsetof(struct core, ranks) };
    x64_do(out, STORE, TICK, indexed(CORE, RCX, 2, 0));
    if (!ranks_page)
        return;
    x64_do(out, LOAD, RAX, indexed(CORE, RCX, 2, TO_PAGES));
    x64_do(out, STORE, TICK, indexed(CORE, RAX, 2, 0));
}

/* ---- probes.c ---- */

/* Copies them to where the stubs have got to. */
const struct probe *keep_probes(struct emitter *stubs, const void *list, size_t size);

/* The stub has put the address in RAX. It comes back to where the main code has got to. */
void end_stub(struct emitters *out, const uint8_t *exit, const struct probe *kept);

/* ---- probe_fetches.c ---- */

bool needs_fetch_on_arrival(struct outlet *outlet, const struct chain *chain, const struct leg *source);
void emit_fetch_on_arrival(struct outlet *outlet, struct emitters *out, const struct chain *chain);
void emit_fetches(const struct probes *probes, struct emitters *out, const struct leg *leg,
                  const struct chain *chain);

/* ---- probe_keys.c ---- */

void emit_key_checks(struct outlet *outlet, struct emitters *out, const struct access_run *run);
