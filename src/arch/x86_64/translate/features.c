#include "base/error.h"
#include "engine/translate/backend.h"

#include <sys/platform/x86.h>

bool check_processor(struct error *error) {
    return (CPU_FEATURE_PRESENT(OSXSAVE) && CPU_FEATURE_PRESENT(SSE4_2) && CPU_FEATURE_PRESENT(RDTSCP)) ||
           fail(error, "this processor lacks XSAVE, SSE4.2 or RDTSCP; in a virtual machine, choose a newer "
                       "CPU model");
}
