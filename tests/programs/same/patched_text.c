// The program patches its own file-backed code, which a direct call reaches. The next run starts unpatched.
// builds: no-pie static
#include "check.h"

int constant(void);
__asm__(".text; .balign 4096\n" FUNCTION(constant) "mov $1, %eax; ret" END(constant) ".balign 4096");

int main(void) {
    for (int value = 1; value < 5; value++) {
        CHECK(constant() == value);
        protect(constant, READ_WRITE);
        write_constant_function((char *)constant, value + 1);
        protect(constant, PROT_READ | PROT_EXEC);
    }
}
