/* What each tool adds to translation and to the supervisor. */
#include "engine/supervisor/allocators.h"
#include "engine/supervisor/supervisor.h"

const struct supervisor_tool supervisor_tools[TOOL_COUNT] = {
    [TOOL_RECORD] = {MODE_LOGGING, MODE_QUIET, hook_allocators},
    [TOOL_HEAP] = {0, MODE_QUIET, hook_allocators},
    [TOOL_CHECK] = {0, MODE_SHADOW | MODE_DEFINEDNESS, add_check_hooks, make_room_for_checker},
};

bool has_windows(const struct window_options *window) {
    return window->only_in || window->skip_instructions || window->instruction_limit || window->start_paused;
}

void choose_modes(const struct run_options *options, uint32_t *modes) {
    const struct supervisor_tool *tool = &supervisor_tools[options->tool];
    uint32_t chosen = (options->exact_time ? MODE_EXACT_TIME : 0U) |
                      (options->reference ? MODE_REFERENCE : 0U) |
                      (options->window.instruction_limit ? MODE_COUNTED : 0U) |
                      (options->window.modules ? MODE_SYNC_STACK : 0U);
    modes[FOR_CHOSEN_MODULES] = tool->logging_mode ? tool->logging_mode | chosen : 0;
    modes[FOR_OTHER_MODULES] = 0;
    modes[OUTSIDE_WINDOWS] =
        (tool->other_mode & ~(options->check.settings.ignores_undefined ? MODE_DEFINEDNESS : 0U)) |
        (options->window.skip_instructions ? MODE_COUNTED : 0U);
}

uint32_t main_mode(const struct run_options *options) {
    uint32_t modes[RUN_MODES];
    choose_modes(options, modes);
    return modes[FOR_CHOSEN_MODULES] ?: modes[OUTSIDE_WINDOWS];
}
