#include "output/check_json.h"

#include "analysis/check/leak_kinds.h"
#include "output/file.h"

#include <stb_ds.h>

static json_t *stack_json(const struct frame *stack) {
    json_t *frames = json_array();
    for (size_t i = 0; i < arrlenu(stack); i++)
        json_array_append_new(frames,
                              json_pack("{so so si so so}", "function", json_text(stack[i].function), "file",
                                        json_text(stack[i].file), "line", (int)stack[i].line, "module",
                                        json_text(stack[i].module), "pc", json_address(stack[i].pc)));
    return frames;
}

static json_t *block_json(const struct finding *finding) {
    const struct check_block *block = &finding->block;
    if (!block->is_known)
        return json_null();
    return json_pack("{so so sI so so}", "address", json_address(block->start), "size",
                     json_count(block->size), "offset", (json_int_t)(finding->address - block->start),
                     "allocated", stack_json(finding->allocated.stack), "freed",
                     block->is_freed ? stack_json(finding->freed.stack) : json_null());
}

static json_t *origin_json(const struct finding *finding) {
    static const char *const kinds[] = {
        [ORIGIN_HEAP] = "heap", [ORIGIN_STACK] = "stack", [ORIGIN_CLIENT] = "request"};
    if (finding->origin_kind == ORIGIN_UNKNOWN)
        return json_null();
    return json_pack("{ss so so}", "kind", kinds[finding->origin_kind], "stack",
                     stack_json(finding->origin.stack), "variable", json_text(finding->variable));
}

static json_t *details_json(const struct finding *finding) {
    if (finding->kind == CHECK_LEAK)
        return json_pack("{ss so so so}", "leak_kind", leak_kind_names[finding->leak], "bytes",
                         json_count(finding->size), "blocks", json_count(finding->blocks), "indirect_bytes",
                         json_count(finding->indirect_bytes));
    return json_pack("{si so so so}", "tid", (int)finding->tid, "address", json_address(finding->address),
                     "size", json_count(finding->size), "block", block_json(finding));
}

static json_t *finding_json(const struct finding *finding) {
    json_t *value = json_pack("{ss so so si so}", "kind", finding_kind_name(finding), "message",
                              json_text(finding->headline), "count", json_count(finding->count), "pid",
                              (int)finding->pid, "stack", stack_json(finding->stack));
    json_object_update_new(value, details_json(finding));
    if (is_undefined_use(finding->kind))
        json_object_set_new(value, "origin", origin_json(finding));
    return value;
}

static json_t *amount_json(struct check_amount amount) {
    return json_pack("{so so}", "bytes", json_count(amount.bytes), "blocks", json_count(amount.blocks));
}

static json_t *leak_summary_json(const struct check_totals *totals) {
    json_t *summary = json_object();
    for (size_t kind = 0; kind < LEAK_KINDS; kind++)
        json_object_set_new(summary, leak_kind_names[kind], amount_json(totals->leaks[kind]));
    json_object_set_new(summary, "suppressed", amount_json(totals->suppressed));
    return summary;
}

static json_t *coverage_json(const struct coverage *coverage) {
    return json_pack("{si so sb sb so}", "pid", (int)coverage->pid, "program", json_text(coverage->program),
                     "checked", coverage->is_checked, "searched", coverage->is_searched, "reason",
                     json_text(coverage->reason));
}

json_t *check_results_json(const struct check_results *results) {
    json_t *errors = json_array(), *other_leaks = json_array();
    for (size_t i = 0; i < arrlenu(results->reports); i++) {
        struct finding **findings = results->reports[i]->findings;
        for (size_t j = 0; j < arrlenu(findings); j++)
            if (!findings[j]->suppressed_by)
                json_array_append_new(findings[j]->is_error ? errors : other_leaks,
                                      finding_json(findings[j]));
    }
    json_t *processes = json_array();
    bool is_complete = !results->is_unsound;
    for (size_t i = 0; i < arrlenu(results->coverages); i++) {
        const struct coverage *each = results->coverages[i];
        json_array_append_new(processes, coverage_json(each));
        is_complete &= each->is_skipped || (each->is_checked && (each->is_searched || !results->finds_leaks));
    }
    return json_pack("{sb so so so so so}", "complete", is_complete, "processes", processes, "errors", errors,
                     "other_leaks", other_leaks, "suppressed", json_count(results->counts.suppressed),
                     "leak_summary", leak_summary_json(&results->totals));
}
