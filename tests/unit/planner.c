/* The IR of some instructions, and what the planner chooses to log of small functions. */
#include "unit.h"

#include "base/arrays.h"
#include "engine/translate/backend.h"

#include <stdio.h>

struct code {
    const uint8_t *start, *end;
};

#define ASSEMBLED(text)                                                                                   \
    ({                                                                                                    \
        struct code code;                                                                                 \
        __asm__(".pushsection .rodata; 8: " text "; 9: .popsection; lea 8b(%%rip), %0; lea 9b(%%rip), %1" \
                : "=r"(code.start), "=r"(code.end));                                                      \
        code;                                                                                             \
    })

static struct instruction decoded(struct code code) {
    struct instruction instruction;
    struct operation *steps = NULL;
    decode_with_accesses(code.start, (size_t)(code.end - code.start), 0x1000, &instruction, &steps);
    assert_int_equal(instruction.length, code.end - code.start);
    arrfree(steps);
    return instruction;
}

#define HAS_EFFECT(text, wanted) assert_int_equal(decoded(ASSEMBLED(text)).effect, wanted)

static void instructions_have_their_effects(void **state) {
    HAS_EFFECT("movzbl (%%rax), %%ecx", EFFECT_MOVE);
    HAS_EFFECT("movslq %%eax, %%rcx", EFFECT_SIGN_EXTEND);
    HAS_EFFECT("cmovne %%rax, %%rcx", EFFECT_SELECT);
    HAS_EFFECT("vpxor %%ymm0, %%ymm1, %%ymm2", EFFECT_XOR);
    HAS_EFFECT("paddd %%xmm0, %%xmm1", EFFECT_LANEWISE);
    HAS_EFFECT("pshufd $1, %%xmm0, %%xmm1", EFFECT_SHUFFLE);
    HAS_EFFECT("lock cmpxchg %%rcx, (%%rdi)", EFFECT_COMPARE_EXCHANGE);
    HAS_EFFECT("rep movsl", EFFECT_OPAQUE);
    HAS_EFFECT("popcnt %%rax, %%rcx", EFFECT_OPAQUE);
    HAS_EFFECT("nopw 8(%%rax)", EFFECT_NONE);
}

static void operands_are_described(void **state) {
    struct instruction add = decoded(ASSEMBLED("lock addl %%ecx, 8(%%rax, %%rbx, 4)"));
    const struct operand *place = left_of(&add);
    assert_true(add.is_atomic && place == add.operands && is_register(right_of(&add), RCX));
    assert_true(place->kind == OPERAND_MEMORY && place->size == 4 && place->use == (USE_READ | USE_WRITE));
    assert_true(place->value.a == RAX && place->value.b == RBX && place->value.shift == 2 &&
                place->value.constant == 8);
    assert_int_equal(add.read, only(RAX) | only(RBX) | only(RCX));
    assert_int_equal(add.written, 0);
    assert_int_equal(add.flags_written, ALL_FLAGS);

    struct instruction step = decoded(ASSEMBLED("dec %%ah"));
    assert_true(step.effect == EFFECT_SUBTRACT && right_of(&step)->value.constant == 1);
    assert_true(left_of(&step)->value.shift == 8 && !(step.flags_written & FLAG_CARRY));
}

static char *spell_values(char *end, const char *place, long offset, struct values values) {
    static const char *const names[] = {"ax", "cx", "dx", "bx", "sp", "bp", "si", "di"};
    for (unsigned reg = 0; reg < 8; reg++)
        if (values.registers & only(reg))
            end += sprintf(end, "%s%ld:%s/%d ", place, offset, names[reg], 1 << width_of(values.widths, reg));
    return end;
}

/* "entry0:di/8 at3:ax/4" means all of RDI on entering at offset 0, and 4 bytes of RAX before the instruction
 * at 3. */
static const char *plan_of(struct code code) {
    static char text[512];
    size_t size = (size_t)(code.end - code.start);
    struct source source = {0, MODE_LOGGING | MODE_ANONYMOUS, {0, size}, code.start, size};
    struct graph graph = {&source};
    assert_int_equal(discover_blocks(&graph), TRANSLATED);
    analyse_flow(&graph);
    plan_log(&graph);
    char *end = text;
    for (const struct block *block = graph.blocks; block != array_end(graph.blocks); block++) {
        if (block->is_called)
            end = spell_values(end, "entry", (long)block->pc, (struct values){block->known & ~only(RSP)});
        for (const struct node *node = graph.nodes + block->first_node;
             node < graph.nodes + block->first_node + block->node_count; node++)
            end = spell_values(end, "at", (long)node->instruction.pc, node->logged);
        for (const struct edge *edge = graph.edges + block->first_edge;
             edge < graph.edges + block->first_edge + block->edge_count; edge++)
            end = spell_values(end, "to", (long)edge->pc, edge->logged);
    }
    end[end > text ? -1 : 0] = '\0';
    arrfree(graph.nodes);
    arrfree(graph.steps);
    arrfree(graph.edges);
    arrfree(graph.blocks);
    arrfree(graph.order);
    return text;
}

#define PLANS(text, wanted) assert_string_equal(plan_of(ASSEMBLED(text)), wanted)

static void the_stack_and_globals_cost_nothing(void **state) {
    PLANS("push %%rbp; mov %%rsp, %%rbp; mov %%edi, -4(%%rbp); mov 8b(%%rip), %%eax; pop %%rbp; ret", "");
}

static void a_base_is_logged_once(void **state) {
    PLANS("mov (%%rdi), %%eax; add 4(%%rdi), %%eax; lea 64(%%rdi), %%rsi; mov %%eax, (%%rsi); ret",
          "at0:di/8");
}

static void a_loaded_pointer_is_logged(void **state) {
    PLANS("mov (%%rsp), %%rax; mov (%%rax), %%rax; mov (%%rax), %%rax; ret", "at4:ax/8 at7:ax/8");
}

static void an_index_is_logged_at_its_width(void **state) {
    PLANS("movzbl (%%rsp), %%eax; mov (%%rsp, %%rax, 8), %%rcx; ret", "at4:ax/1");
}

static void a_counted_loop_logs_nothing_in_its_body(void **state) {
    PLANS("xor %%eax, %%eax; 1: mov %%esi, (%%rdi, %%rax, 4); inc %%rax; cmp %%rdx, %%rax; jne 1b; ret",
          "to2:di/8");
}

static void a_list_walk_logs_each_node(void **state) {
    PLANS("nop; 1: mov (%%rdi), %%rdi; test %%rdi, %%rdi; jnz 1b; ret", "at1:di/8");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(instructions_have_their_effects),
        cmocka_unit_test(operands_are_described),
        cmocka_unit_test(the_stack_and_globals_cost_nothing),
        cmocka_unit_test(a_base_is_logged_once),
        cmocka_unit_test(a_loaded_pointer_is_logged),
        cmocka_unit_test(an_index_is_logged_at_its_width),
        cmocka_unit_test(a_counted_loop_logs_nothing_in_its_body),
        cmocka_unit_test(a_list_walk_logs_each_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
