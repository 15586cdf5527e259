/* Applying one rule of abi/shadow_rule.h. Shared by propagation.c and the two files of rules. */
#pragma once

#include "engine/runtime/check/state.h"

struct propagation {
    struct thread *thread;
    const struct shadow_site *site;
    const struct shadow_rule *rule;
    const struct site_accesses *accesses;
    union bits inputs[RULE_INPUT_LIMIT]; /* extended with zeros */
    bool has_undefined_input, has_undefined_condition;
    struct origin origin; /* of the first of those */
};

void report_use(struct thread *thread, enum check_message_kind kind, struct origin origin);

void input_value(const struct propagation *step, unsigned input, union bits *value);
uint64_t integer_value(const struct propagation *step, unsigned input);

void set_output(const struct propagation *step, unsigned output, const union bits *bits);
void set_integer_output(const struct propagation *step, unsigned output, uint64_t bits);

/* Of those that the instruction writes. A compound condition is as its flags, unless it is in `defined`. */
void set_flags(const struct propagation *step, unsigned undefined, unsigned defined);

/* The zero, sign and parity flags that depend on a result's undefined bits. */
unsigned flags_of_result(uint64_t value, uint64_t undefined, unsigned size);

void apply_integer_rule(struct propagation *step);
void apply_vector_rule(struct propagation *step);
