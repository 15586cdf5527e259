/* What a run is for. engine/supervisor/tools.c and engine/runtime/tool.h say what each tool adds. */
#pragma once

enum tool {
    TOOL_RECORD, /* logs accesses and allocations; `sim` shares its images */
    TOOL_HEAP,   /* logs only allocations */
    TOOL_CHECK,  /* logs nothing, and checks the heap */
    TOOL_COUNT,
};

enum { EXIT_OWN_FAILURE = 125, EXIT_CANNOT_RUN = 126, EXIT_NOT_FOUND = 127 };
