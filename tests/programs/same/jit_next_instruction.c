// An instruction changes the very next one, with no branch between them.
#include "check.h"

int main(void) {
    char *code = map_pages(1, READ_WRITE | PROT_EXEC);
    memcpy(code, "\xfe\x05\x01\x00\x00\x00", 6); /* incb the immediate below */
    write_constant_function(code + 6, 0);
    for (int round = 1; round < 10; round++)
        CHECK(call_code(code) == round);
}
