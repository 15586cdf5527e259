/* Any suppression file is refused or can be matched against. */
#include "analysis/check/suppressions.h"

#include <stb_ds.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FILE *file = size ? fmemopen((void *)data, size, "r") : NULL;
    struct suppression *list = NULL;
    struct error error;
    if (!file)
        return 0;
    suppressions_read(&list, file, "input", &error);
    fclose(file);
    struct finding finding = {.size = 4, .parameter = (char[]){"write(buf)"}};
    arrput(finding.stack, ((struct frame){.function = "malloc", .symbol = "malloc", .is_replacement = true}));
    arrput(finding.stack,
           ((struct frame){.function = "???", .module = "/lib/a.so", .file = "a.c", .line = 1}));
    for (finding.kind = CHECK_READ; finding.kind <= CHECK_LEAK; finding.kind++)
        if (finding.kind != CHECK_REPEATS)
            suppressions_match(list, &finding);
    arrfree(finding.stack);
    suppressions_free(list);
    return 0;
}
